/* Linear and cubic Resize and Upsample in float. The operator's own code works out the taps on the
 * host, and they go to flash. */
#include "../../ops/kernels/small/interpolate.h"
#include "../../ops/nn/image/resize.h"
#include "../kernel_text.h"
#include "products.h"

#include <math.h>

/* More taps than this would not fit any microcontroller. */
enum { INTERPOLATION_MAX_TAPS = 1 << 24 };

static int resize_lists_are_constant(const onnxi_step *step) {
  for (size_t i = 1; i < step->node->input.count; i++) {
    const onnxi_tensor *list = onnxi_step_input(step, i);
    if (list && !list->shape.data && onnxi_elements(&list->shape)) return 0;
  }
  return 1;
}

/* Returns the taps of all passes, or more than the limit if there are too many. */
static size_t count_interpolation_taps(const onnxi_resample_params *plan) {
  size_t count = 0;
  for (int32_t i = 0; i < plan->axis_count; i++) {
    const onnxi_resample_axis *axis = &plan->axes[i];
    if (axis->width > INTERPOLATION_MAX_TAPS / axis->output) return INTERPOLATION_MAX_TAPS + 1;
    count += axis->output * axis->width;
  }
  return count;
}

static void fill_weighted_taps(onnxi_compiler *compiler, const onnxi_resample_params *plan,
                               onnxi_resample_axis axis, onnxi_weighted_tap *taps) {
  size_t count = axis.output * axis.width;
  axis.taps = (onnxi_resample_tap *)onnx_scratch(compiler->ctx, count, sizeof *axis.taps);
  if (!axis.taps) return;
  onnxi_resample_fill_taps(plan, &axis);
  for (size_t i = 0; i < count; i++) {
    int is_outside = i % axis.width == 0 && axis.taps[i].is_outside;
    taps[i].at = is_outside ? (int32_t)ONNXI_TAP_OUTSIDE : (int32_t)axis.taps[i].at;
    taps[i].weight = axis.taps[i].float_weight;
  }
}

static void put_passes_in_flash(onnxi_compiler *compiler, const onnxi_resample_params *plan,
                                onnxi_interpolation_params *params) {
  params->pass_count = (uint32_t)plan->axis_count;
  onnxi_interpolation_pass *passes =
      ONNXI_FLASH_STRUCTS(compiler, "passes", onnxi_interpolation_pass, params->pass_count);
  onnxi_weighted_tap *taps =
      ONNXI_FLASH_STRUCTS(compiler, "taps", onnxi_weighted_tap, count_interpolation_taps(plan));
  if (!passes || !taps) return;
  params->passes = passes;
  params->taps = taps;
  for (int32_t i = 0; i < plan->axis_count; i++) {
    const onnxi_resample_axis *axis = &plan->axes[i];
    passes[i].outer = (uint32_t)axis->outer;
    passes[i].input = (uint32_t)axis->input;
    passes[i].output = (uint32_t)axis->output;
    passes[i].inner = (uint32_t)axis->inner;
    passes[i].width = (uint32_t)axis->width;
    fill_weighted_taps(compiler, plan, *axis, taps);
    taps += axis->output * axis->width;
  }
}

/* A node that changes no axis is a copy, which is a product with 1. */
static void copy_unresized_floats(onnxi_compiler *compiler, const onnxi_step *step) {
  const float one = 1;
  onnxi_dense_product product;
  memset(&product, 0, sizeof product);
  product.axes[0] = onnxi_dense_axis_of(onnxi_elements(&step->outputs[0]->shape), 0, 1, 0);
  product.rank = 1;
  product.depth.size = 1;
  product.alpha = 1;
  product.b = onnxi_read_plain_floats(compiler, step, 0);
  product.a = (const float *)onnxi_flash_copy(compiler, "one", ONNX_FLOAT, &one, 1);
  onnxi_epilogue epilogue = onnxi_find_epilogue(compiler, step, ONNXI_FUSE_CLAMP);
  onnxi_add_dense_layer(compiler, &product, &epilogue);
}

static void add_interpolation_layer(onnxi_compiler *compiler, const onnxi_step *step,
                                    const onnxi_resample_params *plan, float extrapolation) {
  onnxi_tensor *result = onnxi_step_output(step, 0);
  const float *x = onnxi_read_plain_floats(compiler, step, 0);
  onnxi_interpolation_params params;
  memset(&params, 0, sizeof params);
  put_passes_in_flash(compiler, plan, &params);
  params.planes = (uint32_t)(onnxi_elements(&result->shape) / plan->output_plane);
  params.input_plane = (uint32_t)plan->input_plane;
  params.output_plane = (uint32_t)plan->output_plane;
  params.intermediate_plane = (uint32_t)plan->intermediate_plane;
  params.extrapolation = extrapolation;
  float *y = (float *)onnxi_write(compiler, result, ONNXI_PLAIN_ORDER);
  size_t size = plan->intermediate_plane * onnxi_resample_buffers(plan) * sizeof(float);
  float *workspace = size ? (float *)onnxi_layer_workspace(compiler, size) : NULL;
  onnxi_emit_interpolate_float(compiler, &params, x, y, workspace);
}

int onnxi_lower_interpolation(onnxi_compiler *compiler, const onnxi_step *step) {
  if (!onnxi_step_is(step, "Resize Upsample")) return 0;
  if (!resize_lists_are_constant(step))
    return onnxi_cannot_compile(compiler, "its roi, scales and sizes must be constant");
  onnxi_resample_params plan;
  onnxi_resample_axis axes[ONNX_MAX_RANK];
  if (!onnxi_plan_resize(step->call, &plan, axes)) return 1;
  if (plan.mode == ONNXI_RESIZE_NEAREST) return 0;
  if (count_interpolation_taps(&plan) > INTERPOLATION_MAX_TAPS)
    return onnxi_cannot_compile(compiler, "it needs more than %d taps",
                                (int)INTERPOLATION_MAX_TAPS);
  /* A later pass weighs what an earlier one extrapolated, and would make NaN of an infinity. */
  float extrapolation = onnx_get_float(step->node, "extrapolation_value", 0);
  if (plan.transform == ONNXI_RESIZE_CROP && isinf(extrapolation))
    return onnxi_cannot_compile(compiler, "its extrapolation_value is infinite");

  if (plan.axis_count)
    add_interpolation_layer(compiler, step, &plan, extrapolation);
  else
    copy_unresized_floats(compiler, step);
  return 1;
}
