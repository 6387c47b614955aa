/* GroupedMatMul: each token, a row of the input, times the weights of the groups that it selects.
 * The tokens that select one group are gathered into tiles, so that they share one product. */
#include "products.h"
#include "type_sets.h"

enum { GROUPED_TOKENS, GROUPED_WEIGHTS, GROUPED_INDICES, GROUPED_BIAS };

/* A tile has at most this many rows. The smaller one serves where memory is scarce. */
enum { GROUPED_LARGE_TILE = 96, GROUPED_SMALL_TILE = 4 };

/* ---- The rule ---- */

static int grouped_transposes(const onnx_call *call) {
  return onnx_get_int(NODE(call), "transB", 0) != 0;
}

/* Returns the better known of `size` and an input's size along an axis. */
static onnx_size match_grouped_size(onnx_call *call, onnx_size size, size_t index, int axis,
                                    const char *what) {
  int32_t rank = index == GROUPED_WEIGHTS ? 3 : 2;
  if (!onnxi_has_rank(call, index, rank, rank)) return size;
  return onnxi_size_match(call, size, onnx_in(call, index)->dims[axis], what);
}

static onnx_size grouped_size(onnx_call *call, size_t index, int axis) {
  return match_grouped_size(call, ONNX_UNKNOWN, index, axis, "");
}

static int32_t grouped_result_type(onnx_call *call) {
  int32_t type = onnxi_common_type(call, GROUPED_TOKENS, GROUPED_WEIGHTS + 1);
  int32_t bias_type = onnx_in(call, GROUPED_BIAS)->type;
  if (type && bias_type && type != bias_type)
    onnx_refuse(call, "the bias must have the type of the weights");
  onnxi_takes_type(call, type, ONNXI_TAKES_REALS);
  onnxi_takes_type(call, onnx_in(call, GROUPED_INDICES)->type,
                   ONNXI_TAKES_INT32 | ONNXI_TAKES_INT64);
  return type;
}

static void grouped_matmul_rule(onnx_call *call) {
  int depth_axis = grouped_transposes(call) ? 2 : 1;
  int column_axis = grouped_transposes(call) ? 1 : 2;
  onnx_size tokens = grouped_size(call, GROUPED_TOKENS, 0);
  onnx_size depth = grouped_size(call, GROUPED_TOKENS, 1);
  onnx_size groups = grouped_size(call, GROUPED_WEIGHTS, 0);
  onnx_size columns = grouped_size(call, GROUPED_WEIGHTS, column_axis);
  tokens = match_grouped_size(call, tokens, GROUPED_INDICES, 0, "the numbers of tokens");
  depth = match_grouped_size(call, depth, GROUPED_WEIGHTS, depth_axis, "the inner sizes");
  columns = match_grouped_size(call, columns, GROUPED_BIAS, 1, "the numbers of columns");
  match_grouped_size(call, groups, GROUPED_BIAS, 0, "the numbers of groups");

  onnx_size dims[] = {tokens, grouped_size(call, GROUPED_INDICES, 1), columns};
  onnx_shape_out(call, 0, grouped_result_type(call), dims, 3);
  if (onnxi_is_inferring(call))
    onnxi_set_work(call, onnxi_size_mul(call, onnxi_size_product(call, dims, 3), depth));
}

/* ---- The kernel ---- */

typedef struct {
  int32_t type; /* All numbers have this type, which is float or double. */
  size_t element_size;
  size_t depth;
  size_t columns;
  size_t selections; /* Each token has this many rows of the output. */
  size_t rows;       /* This counts all rows of the output, and also marks the end of a list. */
  size_t groups;
  const char *tokens;
  const char *weights;
  const char *bias;
  char *y;
  /* Each group has a linked list of the rows that select it. */
  size_t *first_row;
  size_t *next_row;
  size_t tile_rows;
  char *token_tile;
  char *result_tile;
} grouped_job;

/* Returns 0 after refusing an index. */
static int list_grouped_rows(onnx_call *call, const grouped_job *job, const int64_t *indices) {
  for (size_t group = 0; group < job->groups; group++) job->first_row[group] = job->rows;
  for (size_t row = 0; row < job->rows; row++) {
    int64_t group = indices[row];
    if (group < 0 || (uint64_t)group >= job->groups)
      return onnx_refuse(call, "index %lld is out of range for %zu groups", (long long)group,
                         job->groups);
    job->next_row[row] = job->first_row[group];
    job->first_row[group] = row;
  }
  return 1;
}

/* Fills the tiles with the tokens and the bias of a list's first rows, and returns their number. */
static size_t gather_grouped_tile(const grouped_job *job, size_t group, size_t row) {
  size_t token_bytes = job->depth * job->element_size;
  size_t result_bytes = job->columns * job->element_size;
  size_t count = 0;
  for (; row != job->rows && count < job->tile_rows; row = job->next_row[row]) {
    const char *token = job->tokens + row / job->selections * token_bytes;
    memcpy(job->token_tile + count * token_bytes, token, token_bytes);
    char *result = job->result_tile + count * result_bytes;
    if (job->bias)
      memcpy(result, job->bias + group * result_bytes, result_bytes);
    else
      memset(result, 0, result_bytes);
    count++;
  }
  return count;
}

/* Adds the product of `count` gathered tokens and a group's weights to the tile of results. */
static void multiply_grouped_tile(onnx_call *call, const grouped_job *job, size_t group,
                                  size_t count) {
  const void *tokens = job->token_tile;
  const void *weights = job->weights + group * job->depth * job->columns * job->element_size;
  void *results = job->result_tile;
  size_t row_step = grouped_transposes(call) ? 1 : job->columns;
  size_t column_step = grouped_transposes(call) ? job->depth : 1;
  if (job->type == ONNX_FLOAT) {
    onnxi_matrix a = onnxi_matrix_of((const float *)tokens, job->depth, 1);
    onnxi_matrix b = onnxi_matrix_of((const float *)weights, row_step, column_step);
    onnxi_multiply(call, count, job->columns, job->depth, 1, a, b, 1, (float *)results,
                   job->columns);
    return;
  }
  onnxi_wide_product product;
  product.m = count;
  product.n = job->columns;
  product.k = job->depth;
  product.is_integer = 0;
  product.a = onnxi_operand_of(tokens, ONNXI_WIDE_SIZE, job->depth, 1);
  product.b = onnxi_operand_of(weights, ONNXI_WIDE_SIZE, row_step, column_step);
  onnxi_add_wide_product(&product, results);
}

static void compute_grouped_rows(onnx_call *call, const grouped_job *job, size_t group) {
  size_t result_bytes = job->columns * job->element_size;
  size_t row = job->first_row[group];
  while (row != job->rows) {
    size_t count = gather_grouped_tile(job, group, row);
    multiply_grouped_tile(call, job, group, count);
    for (size_t i = 0; i < count; i++) {
      memcpy(job->y + row * result_bytes, job->result_tile + i * result_bytes, result_bytes);
      row = job->next_row[row];
    }
  }
}

static void grouped_matmul_kernel(onnx_call *call) {
  const onnx_array *y = onnx_out(call, 0);
  if (!HAS_OUT(call, 0) || !onnxi_elements(y)) return;
  grouped_job job;
  job.type = onnxi_product_type(call, y->type);
  job.element_size = onnxi_element_size(call, job.type);
  job.depth = (size_t)onnx_in(call, GROUPED_TOKENS)->dims[1];
  job.columns = (size_t)y->dims[2];
  job.selections = (size_t)y->dims[1];
  job.rows = onnxi_span(y, 0, 2);
  job.groups = (size_t)onnx_in(call, GROUPED_WEIGHTS)->dims[0];
  job.tokens = (const char *)onnx_read_as(call, GROUPED_TOKENS, job.type);
  job.weights = (const char *)onnx_read_as(call, GROUPED_WEIGHTS, job.type);
  job.bias = (const char *)onnx_read_as(call, GROUPED_BIAS, job.type);
  job.y = (char *)onnx_write_as(call, 0, job.type);
  const int64_t *indices = (const int64_t *)onnx_read_as(call, GROUPED_INDICES, ONNX_INT64);

  size_t tile_limit = onnxi_is_tuned(call) ? GROUPED_LARGE_TILE : GROUPED_SMALL_TILE;
  job.tile_rows = onnxi_min_size(job.rows, tile_limit);
  job.first_row = (size_t *)onnx_workspace(call, job.groups, sizeof *job.first_row);
  job.next_row = (size_t *)onnx_workspace(call, job.rows, sizeof *job.next_row);
  job.token_tile = (char *)onnx_workspace(call, job.depth, job.tile_rows * job.element_size);
  job.result_tile = (char *)onnx_workspace(call, job.columns, job.tile_rows * job.element_size);
  if (!onnx_ready(call) || !list_grouped_rows(call, &job, indices)) return;
  for (size_t group = 0; group < job.groups; group++) compute_grouped_rows(call, &job, group);
}

OPERATOR(GroupedMatMul, grouped_matmul_rule, grouped_matmul_kernel, 3,
         ONNXI_HALF_AS_FLOAT | ONNXI_PRODUCT, 0)
