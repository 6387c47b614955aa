/* Writing what inference knows into a model's declarations. */
#include "inference.h"

/* ---- One declaration ---- */

/* The model's outputs are its interface, so a declared dimension stays unless inference knows a
 * number or a formula of named sizes. A declared name stays only if it means nothing else, and a
 * size that implementations dispute is always opened. */
static int keeps_declared_dimension(onnxi_symbols *symbols, const onnx_dimension *dim,
                                    onnx_size size) {
  if (onnxi_is_disputed(symbols, size)) return 0;
  if (size != ONNX_UNKNOWN && !onnxi_is_newer(symbols, size, 0)) return 0;
  if (!dim->dim_param) return dim->dim_value > 0;
  return dim->dim_param->size > 1 && !onnx_map_get(&symbols->by_name, *dim->dim_param);
}

/* `old` is the dimension that was declared before, or null. Its denotation is kept. */
static void annotate_dimension(onnxi_inference *inference, onnx_dimension *dim, onnx_size size,
                               const onnx_dimension *old) {
  if (size > 0)
    dim->dim_value = size;
  else
    dim->dim_param = onnxi_symbol_text(&inference->symbols, size);
  if (size == 0) {
    /* A dim_value of zero is written only if it is marked as present. */
    if (!onnx_edit_rare(inference->ctx, dim)) return;
    dim->rare->present = 1 << ONNX_FIELD_DIMENSION_DIM_VALUE;
  }
  if (old && old->rare && old->rare->denotation.data) {
    if (!onnx_edit_rare(inference->ctx, dim)) return;
    dim->rare->denotation = old->rare->denotation;
  }
}

static void annotate_shape(onnxi_inference *inference, onnx_shape *shape, const onnx_shape *old,
                           const onnx_array *array, int is_interface) {
  if (array->rank < 0) {
    if (is_interface) *shape = *old;
    return;
  }
  size_t rank = (size_t)array->rank;
  shape->present = 1;
  if (rank == 0) return;
  onnx_reserve(inference->ctx, &shape->dim, rank, sizeof(onnx_dimension));
  if (!shape->dim.data) return;
  shape->dim.count = (uint32_t)rank;
  for (size_t i = 0; i < rank; i++) {
    const onnx_dimension *old_dim = old->dim.count == rank ? &old->dim.data[i] : NULL;
    onnx_size size = array->dims[i];
    if (is_interface && old_dim && keeps_declared_dimension(&inference->symbols, old_dim, size))
      shape->dim.data[i] = *old_dim;
    else
      annotate_dimension(inference, &shape->dim.data[i], size, old_dim);
  }
}

/* A declaration would make the model invalid if its type is newer than the IR version. Raising that
 * could change what initializers mean, or shut out a runtime, so the value stays as it is. */
static int has_writable_type(const onnxi_inference *inference, const onnx_array *array) {
  if (array->type < 1 || array->type > ONNX_NEWEST_DATA_TYPE) return array->type != 0;
  return !(inference->unwritable_types & ((uint64_t)1 << array->type));
}

/* Inference sees a sparse tensor as a dense one, and knows nothing of opaque types. */
static int declares_sparse_or_opaque(const onnx_type *type) {
  onnx_string rest = onnx_unknown(type);
  onnx_field field;
  while (onnx_next_field(&rest, &field)) {
    if (field.number == ONNX_FIELD_TYPE_SPARSE_TENSOR_TYPE) return 1;
    if (field.number == ONNX_FIELD_TYPE_OPAQUE_TYPE) return 1;
  }
  return 0;
}

static void annotate_value(onnxi_inference *inference, onnx_value_info *info,
                           const onnx_array *array, int is_interface) {
  onnx_context *ctx = inference->ctx;
  /* Sequences, maps and optionals are declared in the fields that a type keeps as bytes. */
  int declares_container = onnx_unknown(&info->type).size != 0;
  if (!has_writable_type(inference, array) || array->kind == ONNX_IS_NOTHING) return;
  if (is_interface && array->rank < 0 && declares_container) return;
  if (declares_sparse_or_opaque(&info->type)) return;

  onnx_value_info fresh;
  memset(&fresh, 0, sizeof fresh);
  fresh.type.present = 1;
  fresh.type.tensor_type.present = 1;
  fresh.type.tensor_type.elem_type = array->type;
  onnx_shape *shape = &fresh.type.tensor_type.shape;
  annotate_shape(inference, shape, &info->type.tensor_type.shape, array, is_interface);
  if (array->kind == ONNX_IS_MAP || array->of_maps) {
    memset(shape, 0, sizeof *shape);
    onnx_map_of(ctx, array->key_type, &fresh);
  }
  if (array->kind == ONNX_IS_SEQUENCE) onnx_sequence_of(ctx, &fresh);
  if (array->optional) onnx_optional_of(ctx, &fresh);
  int is_plain_tensor = array->kind == ONNX_IS_TENSOR && !array->optional;
  if (is_plain_tensor && !declares_container) fresh.type.rare = info->type.rare;
  if (!onnx_failed(ctx)) info->type = fresh.type;
}

/* ---- A graph ---- */

/* Rewrites a list of declarations, and adds their names to `declared` unless that is null. */
static void annotate_declarations(onnxi_inference *inference, const onnxi_facts *facts,
                                  const onnx_value_infos *list, onnx_map *declared,
                                  int is_interface) {
  for (size_t i = 0; i < list->count; i++) {
    onnx_value_info *info = list->data[i];
    if (declared) {
      void **slot = onnx_map_put(inference->ctx, declared, info->name);
      if (slot) *slot = info;
    }
    const onnx_array *array = (const onnx_array *)onnx_map_get(&facts->values, info->name);
    if (array) annotate_value(inference, info, array, is_interface);
  }
}

static void declare_inferred_value(onnxi_inference *inference, const onnxi_facts *facts,
                                   onnx_graph *graph, onnx_string name) {
  const onnx_array *array = (const onnx_array *)onnx_map_get(&facts->values, name);
  if (!array || !has_writable_type(inference, array)) return;
  onnx_value_info *info = (onnx_value_info *)onnx_alloc(inference->ctx, 1, sizeof *info);
  if (!info) return;
  info->name = name;
  annotate_value(inference, info, array, 0);
  onnx_add_value_info(inference->ctx, graph, info);
}

static void annotate_graph(onnxi_inference *inference, const onnx_graph *constant_graph,
                           const onnxi_facts *facts) {
  /* This drops `const`, which is safe because onnx_infer_shapes was given the model to change. */
  onnx_graph *graph;
  memcpy(&graph, &constant_graph, sizeof graph);
  int is_main_graph = !facts->outer;
  onnx_map declared;
  memset(&declared, 0, sizeof declared);
  size_t declared_count = (size_t)graph->output.count + graph->value_info.count;
  onnx_map_reserve(inference->ctx, &declared, declared_count);
  annotate_declarations(inference, facts, &graph->output, &declared, is_main_graph);
  annotate_declarations(inference, facts, &graph->value_info, &declared, 0);
  if (!is_main_graph) annotate_declarations(inference, facts, &graph->input, NULL, 0);
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    for (size_t k = 0; k < node->output.count; k++) {
      onnx_string name = node->output.data[k];
      if (!onnx_map_get(&declared, name)) declare_inferred_value(inference, facts, graph, name);
    }
  }
}

/* ---- Shapes that must not be written, for the reason in refusals.c ---- */

static void erase_withheld_list(onnxi_inference *inference, const onnx_value_infos *list) {
  for (size_t i = 0; i < list->count; i++) {
    onnx_value_info *info = list->data[i];
    if (!onnxi_is_withheld(inference, info->name)) continue;
    onnx_array declared;
    onnxi_array_of_type(inference->ctx, &declared, &info->type);
    onnxi_keep_only_type(&declared);
    annotate_value(inference, info, &declared, 0);
  }
}

static void erase_withheld_shapes(onnx_context *ctx, onnx_graph *graph, void *user) {
  onnxi_inference *inference = (onnxi_inference *)user;
  (void)ctx;
  erase_withheld_list(inference, &graph->value_info);
  if (graph != inference->model->graph) erase_withheld_list(inference, &graph->output);
}

/* The model's outputs need shapes, so they get back their `old_types`. */
static void withhold_shapes(onnxi_inference *inference, onnx_graph *graph,
                            const onnx_type *old_types) {
  onnxi_withhold_sources(inference, graph);
  onnx_visit_graphs(inference->ctx, graph, erase_withheld_shapes, inference);
  for (size_t i = 0; i < graph->output.count; i++) {
    onnx_value_info *info = graph->output.data[i];
    if (onnxi_is_withheld(inference, info->name) && old_types[i].present) info->type = old_types[i];
  }
}

/* ---- A model ---- */

/* Returns the version that a model of `ir_version` needs once it declares a value of a type. */
static int64_t ir_with_data_type(onnx_context *ctx, int64_t ir_version, int32_t type) {
  onnx_value_info info;
  memset(&info, 0, sizeof info);
  info.type.tensor_type.elem_type = type;
  onnx_value_info *infos = &info;
  onnx_graph graph;
  memset(&graph, 0, sizeof graph);
  graph.value_info.data = &infos;
  graph.value_info.count = 1;
  onnx_model model;
  memset(&model, 0, sizeof model);
  model.ir_version = ir_version;
  model.graph = &graph;
  onnx_require_ir(ctx, &model);
  return model.ir_version;
}

static uint64_t types_newer_than_ir(onnx_context *ctx, int64_t ir_version) {
  int64_t least = ir_with_data_type(ctx, ir_version, ONNX_FLOAT);
  uint64_t types = 0;
  for (int32_t type = 1; type <= ONNX_NEWEST_DATA_TYPE; type++)
    if (ir_with_data_type(ctx, ir_version, type) > least) types |= (uint64_t)1 << type;
  return types;
}

static void annotate_model(onnxi_inference *inference, onnx_graph *graph) {
  onnx_type *old_types =
      (onnx_type *)onnx_scratch(inference->ctx, graph->output.count, sizeof *old_types);
  if (!old_types) return;
  for (size_t i = 0; i < graph->output.count; i++) old_types[i] = graph->output.data[i]->type;
  inference->unwritable_types = types_newer_than_ir(inference->ctx, inference->model->ir_version);
  inference->record = annotate_graph;
  onnxi_infer_model(inference);
  if (inference->withheld.items.count) withhold_shapes(inference, graph, old_types);
}

int onnx_infer_shapes(onnx_context *ctx, onnx_model *model, const onnx_infer_options *options) {
  size_t mark = onnx_begin(ctx);
  onnxi_inference inference;
  onnxi_start_inference(&inference, ctx, model, options);
  if (!onnx_failed(ctx)) annotate_model(&inference, model->graph);
  return onnx_end(ctx, mark);
}
