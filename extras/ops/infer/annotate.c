/* Writing what inference knows into a model's declarations. */
#include "inference.h"

/* An output of the model is its interface: what it declares stays, unless more is known. */
static int keeps_dimension(onnxi_symbols *symbols, const onnx_dimension *dim, onnx_size size) {
  if (size != ONNX_UNKNOWN && !onnxi_is_newer(symbols, size, 0)) return 0;
  if (!dim->dim_param) return dim->dim_value > 0;
  return dim->dim_param->size > 1 && !onnx_map_get(&symbols->by_name, *dim->dim_param);
}

static void write_type(onnxi_inference *inference, onnx_value_info *info, const onnx_array *array,
                       int is_interface) {
  onnx_context *ctx = inference->ctx;
  const onnx_shape *old = &info->type.tensor_type.shape;
  int is_tensor = array->kind == ONNX_IS_TENSOR && !array->optional,
      same_rank = array->rank >= 0 && old->dim.count == (uint32_t)array->rank;
  if (!array->type || array->kind == ONNX_IS_NOTHING ||
      (is_interface && array->rank < 0 && onnx_unknown(&info->type).size))
    return;
  onnx_value_info fresh;
  onnx_shape *shape = &fresh.type.tensor_type.shape;
  memset(&fresh, 0, sizeof fresh);
  fresh.type.present = fresh.type.tensor_type.present = 1;
  fresh.type.tensor_type.elem_type = array->type;
  shape->present = array->rank >= 0;
  if (array->rank < 0 && is_interface) *shape = *old;
  if (array->rank > 0 &&
      !onnx_reserve(ctx, &shape->dim, (size_t)array->rank, sizeof(onnx_dimension)))
    return;
  for (int32_t i = 0; i < array->rank && shape->dim.data; i++) {
    onnx_dimension *dim = &shape->dim.data[shape->dim.count++];
    if (same_rank && is_interface &&
        keeps_dimension(&inference->symbols, &old->dim.data[i], array->dims[i])) {
      *dim = old->dim.data[i];
      continue;
    }
    if (array->dims[i] > 0)
      dim->dim_value = array->dims[i];
    else
      dim->dim_param = onnxi_symbol_text(&inference->symbols, array->dims[i]);
    if (!array->dims[i] && onnx_edit_rare(ctx, dim)) dim->rare->present = 1 << 1;
    if (same_rank && old->dim.data[i].rare && old->dim.data[i].rare->denotation.data &&
        onnx_edit_rare(ctx, dim))
      dim->rare->denotation = old->dim.data[i].rare->denotation;
  }
  if (array->kind == ONNX_IS_MAP || array->of_maps) {
    memset(shape, 0, sizeof *shape);
    onnx_map_of(ctx, array->key_type, &fresh);
  }
  if (array->kind == ONNX_IS_SEQUENCE) onnx_sequence_of(ctx, &fresh);
  if (array->optional) onnx_optional_of(ctx, &fresh);
  if (is_tensor && !onnx_unknown(&info->type).size) fresh.type.rare = info->type.rare;
  if (!onnx_failed(ctx)) info->type = fresh.type;
}

static void annotate_graph(onnxi_inference *inference, const onnx_graph *constant_graph,
                           const onnxi_facts *facts) {
  onnx_context *ctx = inference->ctx;
  onnx_graph *graph; /* onnx_infer_shapes was given the model to change */
  memcpy(&graph, &constant_graph, sizeof graph);
  onnx_map declared;
  memset(&declared, 0, sizeof declared);
  onnx_value_infos *lists[] = {&graph->output, &graph->value_info};
  onnx_map_reserve(ctx, &declared, (size_t)graph->output.count + graph->value_info.count);
  for (size_t which = 0; which < 2; which++) {
    for (size_t i = 0; i < lists[which]->count; i++) {
      onnx_value_info *info = lists[which]->data[i];
      const onnx_array *array = (const onnx_array *)onnx_map_get(&facts->values, info->name);
      void **slot = onnx_map_put(ctx, &declared, info->name);
      if (slot) *slot = info;
      if (array) write_type(inference, info, array, !which && !facts->outer);
    }
  }
  for (size_t i = 0; i < graph->input.count && facts->outer; i++) {
    const onnx_array *array =
        (const onnx_array *)onnx_map_get(&facts->values, graph->input.data[i]->name);
    if (array) write_type(inference, graph->input.data[i], array, 0);
  }
  for (size_t i = 0; i < graph->node.count; i++) {
    for (size_t k = 0; k < graph->node.data[i]->output.count; k++) {
      onnx_string name = graph->node.data[i]->output.data[k];
      const onnx_array *array = onnx_map_get(&declared, name)
                                    ? NULL
                                    : (const onnx_array *)onnx_map_get(&facts->values, name);
      onnx_value_info *info =
          array && array->type ? (onnx_value_info *)onnx_alloc(ctx, 1, sizeof *info) : NULL;
      if (!info) continue;
      info->name = name;
      write_type(inference, info, array, 0);
      onnx_add_value_info(ctx, graph, info);
    }
  }
}

int onnx_infer_shapes(onnx_context *ctx, onnx_model *model, const onnx_infer_options *options) {
  size_t mark = onnx_begin(ctx);
  onnxi_inference inference;
  onnxi_start_inference(&inference, ctx, model, options);
  inference.record = annotate_graph;
  onnxi_infer_model(&inference);
  return onnx_end(ctx, mark);
}
