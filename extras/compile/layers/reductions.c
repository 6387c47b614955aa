/* Lowers the Reduce operators, ArgMax, ArgMin and CumSum. Softmax and the normalizations are in
 * normalizing.c. */
#include "../../ops/kernels/small/folds.h"
#include "../../ops/math/lines.h"
#include "../../ops/math/unary.h"
#include "../../ops/tensor/copy.h"
#include "operands.h"

/* Says whether the node is refused, since its axes are computed or it has no terms to work on. */
static int refuses_reduction(onnxi_compiler *compiler, const onnxi_step *step) {
  const onnx_array *x = &step->inputs[0]->shape;
  const onnxi_tensor *axes = onnxi_step_input(step, 1);
  if (axes && !axes->shape.data && onnxi_elements(&axes->shape) > 0)
    return onnxi_cannot_compile(compiler, "its axes must be constant");
  if (onnxi_elements(x) == 0) return onnxi_cannot_compile(compiler, "its input is empty");
  if (x->type != ONNX_FLOAT && !onnxi_is_whole_type(x->type))
    return onnxi_cannot_compile_type(compiler, x->type);
  return 0;
}

/* ---- The Reduce operators ---- */

typedef struct {
  const char *op_type;
  float identity;
  onnxi_fold *fold;             /* ReduceLogSumExp has none, but a kernel of its own. */
  float (*finish)(float total); /* This and the next may be null. */
  onnxi_binary_integer *of_integer;
} reduction_row;

static const reduction_row reduction_rows[] = {
    {"ReduceL1", 0, onnxi_fold_magnitudes, NULL, NULL},
    {"ReduceL2", 0, onnxi_fold_squares, sqrtf, NULL},
    {"ReduceLogSum", 0, onnxi_fold_sum, logf, NULL},
    {"ReduceLogSumExp", 0, NULL, NULL, NULL},
    {"ReduceMax", -INFINITY, onnxi_fold_max, NULL, onnxi_max_integer},
    {"ReduceMean", 0, onnxi_fold_sum, NULL, NULL},
    {"ReduceMin", INFINITY, onnxi_fold_min, NULL, onnxi_min_integer},
    {"ReduceProd", 1, onnxi_fold_product, NULL, onnxi_mul_integer},
    {"ReduceSum", 0, onnxi_fold_sum, NULL, onnxi_add_integer},
    {"ReduceSumSquare", 0, onnxi_fold_squares, NULL, NULL}};

/* Gives the loops over those axes of `x` that have a bit in `axes`, taken in `order`. */
static onnxi_nest nest_over_axes(onnxi_compiler *compiler, const char *role, const onnxi_placed *x,
                                 uint32_t axes, onnxi_order order) {
  onnxi_loop_list list;
  list.count = 0;
  for (int32_t position = x->shape.rank - 1; position >= 0; position--) {
    int32_t axis = onnxi_axis_in_order(x->shape.rank, order, position);
    onnxi_loop loop = {(uint32_t)x->shape.dims[axis], {0, 0, 0}};
    loop.steps[0] = (uint32_t)onnxi_step_of_axis(&x->shape, x->order, axis);
    if (axes & (1U << axis)) onnxi_add_outer_loop(&list, loop);
  }
  return onnxi_make_nest(compiler, role, &list);
}

static void emit_float_reduction(onnxi_compiler *compiler, const onnxi_step *step,
                                 const reduction_row *row, const onnxi_reduction *reduction,
                                 const float *x, float *y) {
  if (!row->fold) {
    onnxi_emit_log_sum_exp_floats(compiler, reduction, x, y);
    return;
  }
  size_t results = onnxi_elements(&step->outputs[0]->shape);
  size_t terms = onnxi_elements(&step->inputs[0]->shape) / results;
  onnxi_float_fold fold = {row->identity, row->fold, 1};
  if (onnxi_step_is(step, "ReduceMean")) fold.divisor = (float)terms;
  onnxi_emit_reduce_floats(compiler, &fold, reduction, x, y);
  if (!row->finish) return;
  onnxi_unary_params params = onnxi_blank_unary_params();
  params.float_function = row->finish;
  onnxi_emit_libm_floats(compiler, &params, y, y, results);
}

static int lower_reduce(onnxi_compiler *compiler, const onnxi_step *step,
                        const reduction_row *row) {
  if (refuses_reduction(compiler, step)) return 1;
  onnxi_tensor *input = step->inputs[0];
  int32_t type = input->shape.type;
  if (type != ONNX_FLOAT && !row->of_integer) return onnxi_cannot_compile_type(compiler, type);
  onnxi_placed x = onnxi_read_operand(compiler, input, onnxi_cheapest_order(compiler, input));
  int keeps_axes = step->outputs[0]->shape.rank == x.shape.rank;
  onnxi_order result_order = keeps_axes ? x.order : ONNXI_PLAIN_ORDER;
  void *y = onnxi_write(compiler, step->outputs[0], result_order);

  uint32_t axes = onnxi_reduced_axes(step->call);
  onnxi_reduction reduction;
  reduction.results = nest_over_axes(compiler, "results", &x, ~axes, result_order);
  reduction.terms = nest_over_axes(compiler, "terms", &x, axes, x.order);
  if (type == ONNX_FLOAT) {
    emit_float_reduction(compiler, step, row, &reduction, (const float *)x.data, (float *)y);
    return 1;
  }
  onnxi_integer_operation operation = {onnxi_integer_type_of(type), row->of_integer};
  onnxi_emit_reduce_integers(compiler, &operation, &reduction, x.data, y);
  return 1;
}

/* ---- Along one axis ---- */

static int lower_arg_extreme(onnxi_compiler *compiler, const onnxi_step *step) {
  if (refuses_reduction(compiler, step)) return 1;
  onnxi_tensor *input = step->inputs[0];
  int32_t axis = onnxi_data_axis(step->call, 0);
  onnxi_search_params params;
  params.lines = onnxi_lines_of(&input->shape, axis, axis + 1);
  params.smallest = onnxi_step_is(step, "ArgMin");
  params.takes_last = onnx_get_int(step->node, "select_last_index", 0) != 0;
  const void *x =
      onnxi_read(compiler, input, onnxi_order_for_lines(compiler, input, &params.lines));
  int64_t *y = (int64_t *)onnxi_write(compiler, step->outputs[0], ONNXI_PLAIN_ORDER);
  if (input->shape.type == ONNX_FLOAT) {
    onnxi_emit_arg_extreme_floats(compiler, &params, (const float *)x, y);
    return 1;
  }
  onnxi_integer_type type = onnxi_integer_type_of(input->shape.type);
  onnxi_emit_arg_extreme_integers(compiler, &type, &params, x, y);
  return 1;
}

static int lower_running_sum(onnxi_compiler *compiler, const onnxi_step *step) {
  if (refuses_reduction(compiler, step)) return 1;
  onnxi_tensor *input = step->inputs[0];
  int64_t given_axis = (int64_t)onnxi_constant_float(step->inputs[1]);
  int32_t axis = onnxi_axis(step->call, given_axis, input->shape.rank);
  onnxi_running_sum_params params;
  params.lines = onnxi_lines_of(&input->shape, axis, axis + 1);
  params.exclusive = onnx_get_int(step->node, "exclusive", 0) != 0;
  params.reverse = onnx_get_int(step->node, "reverse", 0) != 0;
  onnxi_order order = onnxi_order_for_lines(compiler, input, &params.lines);
  const void *x = onnxi_read(compiler, input, order);
  void *y = onnxi_write(compiler, step->outputs[0], order);
  onnxi_integer_type type = onnxi_integer_type_of(input->shape.type);
  onnxi_layer *layer;
  if (input->shape.type == ONNX_FLOAT)
    layer = onnxi_emit_running_sum_floats(compiler, &params, (const float *)x, (float *)y);
  else
    layer = onnxi_emit_running_sum_integers(compiler, &type, &params, x, y);
  onnxi_allow_in_place(compiler, layer, y, x);
  return 1;
}

int onnxi_lower_reductions(onnxi_compiler *compiler, const onnxi_step *step) {
  if (!onnxi_step_output(step, 0)) return 0;
  if (onnxi_step_is(step, "ArgMax ArgMin")) return lower_arg_extreme(compiler, step);
  if (onnxi_step_is(step, "CumSum")) return lower_running_sum(compiler, step);
  for (size_t i = 0; i < sizeof reduction_rows / sizeof *reduction_rows; i++)
    if (onnxi_step_is(step, reduction_rows[i].op_type))
      return lower_reduce(compiler, step, &reduction_rows[i]);
  return onnxi_lower_normalizing(compiler, step);
}
