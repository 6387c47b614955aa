/* Tuned products and convolutions against portable ones, on random shapes. Values are small whole
 * numbers, so sums are exact in any order. Each array is a block of its own, for the sanitizers. */
#include "extras/ops/runtime/driver.h"
#include "test.h"

#include <math.h>

typedef struct {
  void *blocks[64];
  size_t count, workspace, limit; /* the last is for one block, if it is not 0 */
} block_list;

static void *new_block(block_list *list, size_t size, int fill) {
  void *block = list->count < COUNT(list->blocks) ? malloc(size ? size : 1) : NULL;
  if (!block) abort();
  return list->blocks[list->count++] = memset(block, fill, size);
}

static void free_blocks(block_list *list) {
  while (list->count) free(list->blocks[--list->count]);
}

/* What is not promised to be clear is all NaN. */
static void *listed_memory(onnx_call *call, size_t size, onnxi_lifetime lifetime) {
  block_list *list = call->host;
  if (list->limit && size > list->limit) {
    onnx_fail(call->ctx, ONNX_ERROR_MEMORY, "out of memory");
    return NULL;
  }
  if (lifetime == ONNXI_FOR_CALL) list->workspace += size;
  return new_block(list, size, lifetime == ONNXI_FOR_SESSION ? 0 : 0xff);
}

/* Backwards, so that a task that writes over its successor's results is seen. */
static void tasks_backwards(void *pool, size_t count, void (*task)(void *, size_t), void *user) {
  (void)pool;
  while (count--) task(user, count);
}

static onnx_call call_with(onnx_context *ctx, block_list *list, int tuned) {
  static const onnxi_driver driver = {.memory = listed_memory};
  return (onnx_call){.ctx = ctx,
                     .driver = &driver,
                     .host = list,
                     .mode = ONNXI_CALL_RUNS,
                     .opset = 21,
                     .tuned = tuned,
                     .threads = tuned ? 1 + random_below(3) : 1,
                     .parallel_for = tasks_backwards};
}

static float *random_floats(block_list *list, size_t count) {
  float *values = new_block(list, count * sizeof *values, 0);
  for (size_t i = 0; i < count; i++) values[i] = (float)random_below(7) - 3;
  return values;
}

static onnx_array random_array(block_list *list, int32_t type, const int64_t *dims, size_t rank) {
  onnx_array array = {.type = type, .rank = (int32_t)rank};
  for (size_t i = 0; i < rank; i++) array.dims[i] = dims[i];
  size_t count = onnxi_elements(&array);
  array.data = type == ONNX_FLOAT ? random_floats(list, count) : new_block(list, count, 0);
  for (size_t i = 0; type != ONNX_FLOAT && i < count; i++)
    ((uint8_t *)array.data)[i] = (uint8_t)random_below(256);
  return array;
}

/* Mostly small, at times past a block, and rarely 0. */
static int64_t random_size(uint32_t large) {
  if (!random_below(40)) return 0;
  if (!random_below(5)) return 1 + random_below(large);
  return 1 + random_below(random_below(2) ? 40 : 9);
}

/* Runs the node portably, then tuned, and twice more with what that kept. Frees the list. */
static void compare_paths(onnx_context *ctx, block_list *list, const onnx_operator *op,
                          const onnx_node *node, const onnx_array *arrays) {
  static const float clamp[] = {-7, 20};
  const onnx_array *inputs[] = {arrays, arrays + 1, arrays + 2};
  onnx_array results[4];
  void *state = NULL;
  uint32_t clamps = op->flags & ONNXI_CLAMPS && random_below(2), constants = random_below(4);
  for (int run = 0; run < 4; run++) {
    onnx_array *output = &results[run];
    onnx_call call = call_with(ctx, list, run > 0);
    call.op = op;
    call.node = node;
    call.inputs = inputs;
    call.outputs = &output;
    call.clamp = clamps ? clamp : NULL;
    call.state = run ? &state : NULL;
    call.constant_inputs = constants;
    list->workspace = 0;
    if (!onnxi_apply_rule(&call) || !onnxi_apply_kernel(&call)) {
      CHECK_OK(onnx_failed(ctx));
      break;
    }
    if (!run) CHECK(list->workspace <= 4096);
    size_t wrong = 0;
    for (size_t i = 0; i < onnxi_elements(output); i++)
      wrong += output->type == ONNX_FLOAT
                   ? ((float *)output->data)[i] != ((float *)results->data)[i]
                   : ((int32_t *)output->data)[i] != ((int32_t *)results->data)[i];
    CHECK_INT(wrong, 0);
  }
  free_blocks(list);
}

TEST(multiply_follows_its_definition_for_any_steps) {
  for (int round = 0; round < 400; round++) {
    block_list list = {0};
    size_t m = (size_t)random_size(70), n = (size_t)random_size(150), k = (size_t)random_size(700);
    size_t a_gap = 1 + !random_below(4), b_gap = 1 + !random_below(4), c_step = n + random_below(3);
    onnxi_matrix a = {random_floats(&list, m * k * a_gap), (ptrdiff_t)(k * a_gap),
                      (ptrdiff_t)a_gap};
    onnxi_matrix b = {random_floats(&list, k * n * b_gap), (ptrdiff_t)(n * b_gap),
                      (ptrdiff_t)b_gap};
    if (random_below(2)) a = (onnxi_matrix){a.data, a.column_step, (ptrdiff_t)(m * a_gap)};
    if (random_below(2)) b = (onnxi_matrix){b.data, b.column_step, (ptrdiff_t)(k * b_gap)};
    float alpha = (float)random_below(3) + 0.5F, beta = (float)random_below(3);
    float *before = random_floats(&list, m * c_step), *c = random_floats(&list, m * c_step);
    for (size_t i = 0; i < m * c_step; i++) c[i] = beta == 0 && i % c_step < n ? NAN : before[i];
    onnx_call call = call_with(ctx, &list, round % 4 != 0);
    onnxi_multiply(&call, m, n, k, alpha, a, b, beta, c, c_step);
    size_t wrong = 0;
    for (size_t at = 0; at < m * c_step; at++) {
      ptrdiff_t i = (ptrdiff_t)(at / c_step), j = (ptrdiff_t)(at % c_step);
      float sum = 0;
      for (ptrdiff_t p = 0; j < (ptrdiff_t)n && p < (ptrdiff_t)k; p++)
        sum +=
            a.data[i * a.row_step + p * a.column_step] * b.data[p * b.row_step + j * b.column_step];
      wrong += c[at] != (j < (ptrdiff_t)n ? alpha * sum + beta * before[at] : before[at]);
    }
    CHECK_INT(wrong, 0);
    CHECK_INT(list.workspace, 0);
    free_blocks(&list);
  }
}

TEST(tuned_gemm_equals_portable) {
  for (int round = 0; round < 200; round++) {
    block_list list = {0};
    int64_t m = random_size(90), n = random_size(300), k = random_size(1300);
    int flips_a = !random_below(3), flips_b = !random_below(2);
    onnx_node *node = onnx_make_node(ctx, "Gemm", ONNX_NAMES("a", "b", "c"), ONNX_NAMES("y"));
    onnx_set_int(ctx, node, "transA", flips_a);
    onnx_set_int(ctx, node, "transB", flips_b);
    onnx_set_float(ctx, node, "alpha", (float)(1 + random_below(2)));
    onnx_set_float(ctx, node, "beta", (float)random_below(3));
    onnx_array arrays[3];
    arrays[0] = random_array(&list, ONNX_FLOAT, ONNX_INTS(flips_a ? k : m, flips_a ? m : k));
    arrays[1] = random_array(&list, ONNX_FLOAT, ONNX_INTS(flips_b ? n : k, flips_b ? k : n));
    arrays[2] = random_array(&list, ONNX_FLOAT, ONNX_INTS(round & 1 ? m : 1, round & 2 ? n : 1));
    compare_paths(ctx, &list, onnx_op_Gemm(), node, arrays);
  }
}

TEST(tuned_matmul_equals_portable) {
  for (int round = 0; round < 200; round++) {
    block_list list = {0};
    int64_t m = random_size(150), n = random_size(300), k = random_size(600),
            stack = 1 + random_below(3);
    int32_t type = round % 5 ? ONNX_FLOAT : ONNX_INT8;
    onnx_array arrays[3];
    arrays[0] = random_array(&list, type, ONNX_INTS(round & 1 ? stack : 1, m, k));
    arrays[1] = random_array(&list, type, ONNX_INTS(round & 2 ? stack : 1, k, n));
    compare_paths(ctx, &list, round % 5 ? onnx_op_MatMul() : onnx_op_MatMulInteger(),
                  onnx_make_node(ctx, "MatMul", ONNX_NAMES("a", "b"), ONNX_NAMES("y")), arrays);
  }
}

TEST(tuned_convolutions_equal_portable) {
  for (int round = 0; round < 500; round++) {
    block_list list = {0};
    size_t rank = round % 4 ? 2 : 1 + random_below(3);
    int transposed = round % 7 == 0, pointwise = !random_below(6);
    int64_t groups = random_below(2) ? 1 : 1 + random_below(9), strides[3], dilations[3], pads[6];
    int64_t inputs = groups > 1 || rank > 2 ? 1 + random_below(3) : random_size(130);
    uint32_t many_outputs = groups > 1 ? 8 : 24;
    int64_t outputs = 1 + random_below(random_below(2) ? 4 : many_outputs);
    int64_t x[5] = {1 + !random_below(4), groups * inputs};
    int64_t w[5] = {groups * (transposed ? inputs : outputs), transposed ? outputs : inputs};
    for (size_t i = 0; i < rank; i++) {
      w[i + 2] = pointwise ? 1 : 1 + random_below(4);
      strides[i] = pointwise || random_below(2) ? 1 : 2 + !random_below(3) * random_below(4);
      dilations[i] = 1 + !random_below(4) * random_below(4);
      pads[i] = pointwise ? 0 : random_below(transposed ? 2 : 4);
      pads[rank + i] = pointwise || transposed ? 0 : random_below(4);
      x[i + 2] = (w[i + 2] - 1) * dilations[i] + 1 - pads[i] - pads[rank + i];
      if (x[i + 2] < 1) x[i + 2] = 1;
      if (i + 1 < rank)
        x[i + 2] += random_below(round % 8 == 1 ? 40 : 9);
      else
        x[i + 2] += random_below(random_below(2) ? 40 : 8);
    }
    onnx_node *node = onnx_make_node(ctx, "Conv", ONNX_NAMES("x", "w", "b"), ONNX_NAMES("y"));
    node->input.count -= random_below(2);
    onnx_set_int(ctx, node, "group", groups);
    onnx_set_ints(ctx, node, "strides", strides, rank);
    onnx_set_ints(ctx, node, "dilations", dilations, rank);
    onnx_set_ints(ctx, node, "pads", pads, 2 * rank);
    onnx_array arrays[3];
    int32_t type = !transposed && round % 5 == 0 ? ONNX_UINT8 : ONNX_FLOAT;
    arrays[0] = random_array(&list, type, x, rank + 2);
    arrays[1] = random_array(&list, type, w, rank + 2);
    arrays[2] = random_array(&list, type, ONNX_INTS(type == ONNX_FLOAT ? groups * outputs : 1));
    const onnx_operator *op = type == ONNX_FLOAT ? onnx_op_Conv() : onnx_op_ConvInteger();
    if (transposed) op = onnx_op_ConvTranspose();
    compare_paths(ctx, &list, op, node, arrays);
  }
}

static void set_wild_list(onnx_context *ctx, onnx_node *node, const char *name, size_t count) {
  static const int64_t odd[] = {0, 0, 7, 40, (1 << 30) - 1, 1 << 29, -1, INT64_MAX};
  int64_t list[8];
  for (size_t i = 0; i < COUNT(list); i++)
    list[i] = random_below(5) ? 1 + random_below(2) : odd[random_below(COUNT(odd))];
  if (!random_below(3))
    onnx_set_ints(ctx, node, name, list, random_below(30) ? count : random_below(8));
}

/* Any node is refused with a message, or runs within its memory. */
TEST(products_survive_wild_nodes) {
  const onnx_operator *ops[] = {onnx_op_Gemm(),          onnx_op_MatMul(),
                                onnx_op_Conv(),          onnx_op_ConvTranspose(),
                                onnx_op_MatMulInteger(), onnx_op_ConvInteger(),
                                onnx_op_QLinearMatMul(), onnx_op_QLinearConv()};
  static const char *const modes[] = {"SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"};
  size_t ran[COUNT(ops)] = {0};
  for (size_t round = 0; round < 20000; round++) {
    block_list list = {.limit = 1 << 20};
    size_t which = round % COUNT(ops), rank = which ? 1 + random_below(4) : 2,
           second = which < 6 ? 1 : 3;
    onnx_reset(ctx);
    onnx_node *node = onnx_make_node(
        ctx, "Any", ONNX_NAMES("a", "b", "c", "d", "e", "f", "g", "h", "i"), ONNX_NAMES("y"));
    node->input.count =
        ops[which]->required_inputs + random_below(2) * (1 + (which == 4 || which == 5));
    static const char *const lists[] = {"pads", "strides", "dilations", "output_padding",
                                        "output_shape"};
    for (size_t i = 0; i < COUNT(lists) && rank > 2; i++)
      set_wild_list(ctx, node, lists[i], (rank - 2) * (i ? 1 : 2));
    if (!random_below(4)) onnx_set_string(ctx, node, "auto_pad", modes[random_below(4)]);
    if (!random_below(4)) onnx_set_int(ctx, node, "group", random_below(3));
    onnx_set_int(ctx, node, "ceil_mode", !random_below(8));
    int32_t usual = ONNX_UINT8;
    if (which < 4) usual = random_below(3) ? ONNX_FLOAT : ONNX_DOUBLE;
    onnx_array arrays[9], result, *output = &result;
    const onnx_array *inputs[9];
    for (size_t i = 0; i < COUNT(arrays); i++) {
      int is_scale = which >= 6 && (i == 1 || i == 4 || i == 6);
      onnx_array *array = &arrays[i];
      *array = (onnx_array){.type = usual};
      if (is_scale) array->type = ONNX_FLOAT;
      if (i == 8) array->type = ONNX_INT32;
      if (!random_below(40)) array->type = 1 + (int32_t)random_below(ONNX_NEWEST_DATA_TYPE);
      if (!random_below(20))
        array->rank = (int32_t)random_below(5);
      else if (i == 0 || i == second)
        array->rank = (int32_t)rank;
      else if (i == 8 || !random_below(which < 6 ? 2 : 8))
        array->rank = 1;
      for (int32_t axis = 0; axis < array->rank; axis++)
        array->dims[axis] = random_below(3) ? 2 : random_below(4);
      array->data = new_block(&list, onnx_array_bytes(array), i == 6 ? 0 : 0x3c);
      inputs[i] = random_below(50) ? array : NULL;
    }
    onnx_call call = call_with(ctx, &list, random_below(3) != 0);
    call.op = ops[which];
    call.node = node;
    call.inputs = inputs;
    call.outputs = &output;
    if (onnxi_apply_rule(&call) && onnxi_apply_kernel(&call))
      ran[which]++;
    else if (!*onnx_message(ctx))
      CHECK_TEXT(ops[which]->op_type, "a refusal with a message");
    free_blocks(&list);
  }
  onnx_clear(ctx);
  for (size_t i = 0; i < COUNT(ops); i++) CHECK(ran[i] >= 50);
}
