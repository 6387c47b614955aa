/* Correcting the declarations that inference contradicts. A wrong one may be harmless only because
 * a checker cannot see that it is wrong, and simpler nodes let it see further. */
#include "simplifier.h"

/* A size of 0 counts only where the file states it. Exporters also write -1 for an open size. */
static int declares_number(const onnx_dimension *dim) {
  if (dim->dim_value) return 1;
  return !dim->dim_param && dim->rare && dim->rare->present;
}

/* Returns the number that inference has for an axis, or a negative one. */
static onnx_size inferred_number(onnx_rewriter *rw, const onnx_value *value, uint32_t axis) {
  onnx_size size = onnx_dim(value, axis);
  if (size >= 0) return size;
  /* These facts also have the sizes that a loop carries unchanged. */
  const onnx_array *in_body = onnxi_known_in_body(rw, value);
  if (in_body && in_body->rank == value->rank) return in_body->dims[axis];
  return size;
}

static int is_contradicted_axis(onnx_rewriter *rw, const onnx_value *value, uint32_t axis) {
  const onnx_dimension *dim = &value->info->type.tensor_type.shape.dim.data[axis];
  if (!declares_number(dim)) return 0;
  const onnx_array *known = onnxi_known(rw, value);
  const onnxi_symbols *symbols = &SIMPLIFIER(rw)->inference.symbols;
  if (known->rank == value->rank && onnxi_is_disputed(symbols, known->dims[axis])) return 1;
  onnx_size inferred = inferred_number(rw, value, axis);
  return inferred >= 0 && inferred != dim->dim_value;
}

/* A standard operator must bear out each declared number. Any other must only not contradict it. */
static int has_stale_shape(onnx_rewriter *rw, const onnx_step *step, const onnx_value *value) {
  const onnx_shape *shape = &value->info->type.tensor_type.shape;
  if (!shape->present && !shape->dim.count) return 0;
  if (shape->dim.count != (uint32_t)value->rank) return 1;
  for (uint32_t i = 0; i < shape->dim.count; i++) {
    if (is_contradicted_axis(rw, value, i)) return 1;
    if (step->opset && shape->dim.data[i].dim_value > 0 && inferred_number(rw, value, i) < 0)
      return 1;
  }
  return 0;
}

static void declare_inferred_size(onnx_dimension *dim, onnx_size size) {
  dim->dim_value = size > 0 ? size : 0;
  if (dim->rare) dim->rare->present = 0;
}

/* An output must have a shape, so only what is surely wrong changes. Returns whether any did. */
static int correct_output_shape(onnx_rewriter *rw, const onnx_value *value, onnx_shape *shape) {
  uint32_t rank = (uint32_t)value->rank;
  if (shape->dim.count != rank) {
    onnx_dimension *dims = (onnx_dimension *)onnx_alloc(rw->ctx, rank, sizeof *dims);
    if (!dims) return 0;
    for (uint32_t i = 0; i < rank; i++)
      declare_inferred_size(&dims[i], inferred_number(rw, value, i));
    shape->present = 1;
    shape->dim.data = dims;
    shape->dim.count = rank;
    shape->dim.capacity = 0;
    return 1;
  }
  int changed = 0;
  for (uint32_t i = 0; i < rank; i++) {
    if (!is_contradicted_axis(rw, value, i)) continue;
    declare_inferred_size(&shape->dim.data[i], inferred_number(rw, value, i));
    changed = 1;
  }
  return changed;
}

SIMPLIFY_PASS(eliminate_stale_shape, NULL, 0,
              "Remove a declared shape that inference does not bear out, or correct an output's") {
  int changed = 0;
  for (size_t i = 0; i < step->node->output.count; i++) {
    const onnx_value *value = onnx_output(step, i);
    if (!value->info || value->rank < 0 || !has_stale_shape(rw, step, value)) continue;
    /* The index offers no edit for a declaration, so the const is dropped. */
    onnx_value_info *info;
    memcpy(&info, &value->info, sizeof info);
    onnx_shape *shape = &info->type.tensor_type.shape;
    if (!onnxi_is_exposed(rw, value)) {
      memset(shape, 0, sizeof *shape);
      changed = 1;
    } else if (correct_output_shape(rw, value, shape)) {
      changed = 1;
    }
  }
  return changed;
}

/* ---- An output that value_info declares once more ---- */

static int declares_more_than_output(const onnx_value_info *info, const onnx_value_info *output) {
  const onnx_shape *shape = &info->type.tensor_type.shape;
  const onnx_shape *trusted = &output->type.tensor_type.shape;
  if (!shape->present && !shape->dim.count) return 0;
  if (shape->dim.count != trusted->dim.count) return trusted->present || trusted->dim.count;
  for (size_t i = 0; i < shape->dim.count; i++) {
    const onnx_dimension *dim = &shape->dim.data[i];
    if (declares_number(dim) && dim->dim_value != trusted->dim.data[i].dim_value) return 1;
  }
  return 0;
}

static void drop_infos_of_graph(onnx_context *ctx, onnx_graph *graph, void *dropped) {
  onnx_map outputs = {{NULL, 0, 0}, NULL, 0, 0};
  if (!graph->value_info.count) return;
  for (size_t i = 0; i < graph->output.count; i++) {
    void **entry = onnx_map_put(ctx, &outputs, graph->output.data[i]->name);
    if (entry) *entry = graph->output.data[i];
  }
  uint32_t kept = 0;
  for (size_t i = 0; i < graph->value_info.count; i++) {
    onnx_value_info *info = graph->value_info.data[i];
    const onnx_value_info *output = (const onnx_value_info *)onnx_map_get(&outputs, info->name);
    if (!output || !declares_more_than_output(info, output)) graph->value_info.data[kept++] = info;
  }
  *(size_t *)dropped += graph->value_info.count - kept;
  graph->value_info.count = kept;
}

size_t onnxi_drop_contradicting_infos(onnx_context *ctx, onnx_graph *graph) {
  size_t dropped = 0;
  onnx_visit_graphs(ctx, graph, drop_infos_of_graph, &dropped);
  return dropped;
}
