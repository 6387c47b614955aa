/* Any model is refused or runs within its limits. Its results are what inference says of them, and
 * the same in a second run and in a static session that fuses no layers. */
#include "fuzz.h"
#include "onnx_session.h"

#include <math.h>

enum { MOST_PORTS = 48, MOST_ELEMENTS = 1 << 14 };

typedef struct {
  onnx_feed feeds[MOST_PORTS];
  const char *fetches[MOST_PORTS];
  size_t feed_count, fetch_count;
} request;

/* From 0 to 3, and the same for the same symbol. A declared 0 stays. */
static int64_t open_size(const onnx_dimension *dim) {
  if (dim && !dim->dim_param && !dim->dim_value && dim->rare) return 0;
  return dim && dim->dim_param && dim->dim_param->size ? *dim->dim_param->data & 3 : 2;
}

static int make_up(onnx_context *ctx, const onnx_value_info *info, onnx_array *value) {
  if (!info || value->kind != ONNX_IS_TENSOR || !value->type || value->rank < 0) return 0;
  const onnx_shape *shape = &info->type.tensor_type.shape;
  for (uint32_t i = 0; i < (uint32_t)value->rank; i++)
    if (value->dims[i] < 0)
      value->dims[i] = open_size(i < shape->dim.count ? &shape->dim.data[i] : NULL);
  int64_t count = onnx_array_count(value);
  if (count < 0 || count > MOST_ELEMENTS) return 0;
  value->data = onnx_alloc(ctx, onnx_array_bytes(value), 1);
  float *numbers = onnx_alloc(ctx, (size_t)count, sizeof *numbers);
  for (int64_t i = 0; numbers && i < count; i++) {
    numbers[i] = (float)((i * 7 + 3) % 5) * 0.75F - 0.75F;
    if (value->type == ONNX_STRING) ((onnx_string *)value->data)[i] = onnx_text(i % 2 ? "a b" : "");
  }
  if (numbers) onnx_convert(value->type, value->data, ONNX_FLOAT, numbers, (size_t)count);
  return numbers != NULL;
}

static int prepare(onnx_context *ctx, const onnx_graph *graph, const onnx_session *s, request *r) {
  const onnx_feed *inputs = onnx_session_inputs(s, &r->feed_count),
                  *outputs = onnx_session_outputs(s, &r->fetch_count);
  if (r->feed_count > MOST_PORTS || r->fetch_count > MOST_PORTS) return 0;
  for (size_t i = 0; i < r->fetch_count; i++) {
    r->fetches[i] = outputs[i].name;
    if (!onnx_is(graph->output.data[i]->name, outputs[i].name)) return 0; /* it holds NUL */
  }
  for (size_t i = 0; i < r->feed_count; i++) {
    r->feeds[i] = inputs[i];
    if (!make_up(ctx, onnx_find_value_info(graph, onnx_text(inputs[i].name)), &r->feeds[i].value))
      return 0;
  }
  return 1;
}

/* With every value fetched, none is overwritten or merged away. */
static void add_inner_values(onnx_context *ctx, const onnx_graph *graph, request *r) {
  for (size_t i = 0; i < graph->node.count; i++)
    for (size_t k = 0; k < graph->node.data[i]->output.count && r->fetch_count < MOST_PORTS; k++) {
      onnx_string name = graph->node.data[i]->output.data[k];
      char *text = name.size ? onnx_alloc(ctx, name.size + 1, 1) : NULL;
      if (text && onnx_is(name, memcpy(text, name.data, name.size)))
        r->fetches[r->fetch_count++] = text;
    }
}

/* Reads every byte of a result. */
static const onnx_tensor *keep(onnx_context *ctx, const onnx_array *result) {
  for (int64_t i = 0;
       result->kind != ONNX_IS_TENSOR && result->kind != ONNX_IS_NOTHING && i < result->count; i++)
    keep(ctx, result->items[i]);
  return result->kind == ONNX_IS_TENSOR ? onnx_tensor_from_array(ctx, NULL, result) : NULL;
}

static int run(onnx_context *ctx, onnx_session *s, const request *r, const onnx_tensor **kept) {
  const onnx_array *results[MOST_PORTS];
  if (onnx_session_run(s, r->feeds, r->feed_count, r->fetches, r->fetch_count, results, NULL))
    return 0;
  for (size_t i = 0; i < r->fetch_count; i++) kept[i] = keep(ctx, results[i]);
  return !onnx_failed(ctx);
}

/* Integer kernels round in their own way, so these results are read but not compared. */
static void run_fused(onnx_context *ctx, const onnx_model *model, onnx_session_options options,
                      const request *r) {
  const onnx_tensor *results[MOST_PORTS];
  options.target = "static";
  options.config.unfused = 0;
  options.config.shape_count = r->feed_count;
  onnx_session *session = onnx_session_create(model, &options, NULL);
  run(ctx, session, r, results);
  onnx_session_close(session);
}

/* A NaN equals any other, and a zero one of either sign. */
static void compare(onnx_context *ctx, const onnx_tensor *a, const onnx_tensor *b,
                    const char *who) {
  ENSURE(!a == !b, who);
  if (!a || onnx_equal(ctx, ONNX_TENSOR(a), b) || onnx_failed(ctx)) return;
  size_t count = (size_t)onnx_tensor_count(a);
  ENSURE(a->data_type == b->data_type && a->data_type != ONNX_STRING &&
             a->dims.count == b->dims.count,
         who);
  for (size_t i = 0; i < a->dims.count; i++) ENSURE(a->dims.data[i] == b->dims.data[i], who);
  double *x = onnx_alloc(ctx, 2 * count, sizeof *x);
  if (!x || onnx_read_tensor(ctx, a, ONNX_DOUBLE, x, count) ||
      onnx_read_tensor(ctx, b, ONNX_DOUBLE, x + count, count))
    return;
  for (size_t i = 0; i < count; i++)
    ENSURE(x[i] == x[count + i] || (isnan(x[i]) && isnan(x[count + i])), who);
}

static void check_claim(onnx_context *ctx, onnx_map *symbols, const onnx_value_info *info,
                        const onnx_tensor *got) {
  const onnx_tensor_type *type = &info->type.tensor_type;
  ENSURE(!type->elem_type || type->elem_type == got->data_type, "the inferred type");
  if (!type->shape.present && !type->shape.dim.count) return;
  ENSURE(type->shape.dim.count == got->dims.count, "the inferred rank");
  for (size_t i = 0; i < got->dims.count; i++) {
    const onnx_dimension *dim = &type->shape.dim.data[i];
    void **size = dim->dim_param ? onnx_map_put(ctx, symbols, *dim->dim_param) : NULL;
    if (size && !*size) *size = &got->dims.data[i];
    ENSURE(!size || *(const int64_t *)*size == got->dims.data[i], "an inferred symbol");
    ENSURE(dim->dim_value <= 0 || dim->dim_value == got->dims.data[i], "an inferred size");
  }
}

/* Inference, and a loop of no iterations, believe a declaration. These may be false. */
static void drop_declarations(onnx_graph *graph, int is_main) {
  graph->value_info.count = 0;
  for (size_t i = 0; i < graph->output.count; i++) graph->output.data[i]->type = (onnx_type){0};
  for (size_t i = 0; i < graph->input.count; i++)
    if (!is_main)
      graph->input.data[i]->type = (onnx_type){0};
    else if (onnx_find_initializer(graph, graph->input.data[i]->name))
      onnx_remove(graph, graph->input.data[i--]);
  for (size_t i = 0; i < graph->node.count; i++)
    for (size_t k = 0, count; k < graph->node.data[i]->attribute.count; k++) {
      onnx_graph *const *bodies = onnx_get_graphs(&graph->node.data[i]->attribute.data[k], &count);
      while (count--)
        if (bodies[count]) drop_declarations(bodies[count], 0);
    }
}

static int may_be_random(const uint8_t *data, size_t size) {
  static const char *const words[] = {"Random", "Multinomial", "Bernoulli", "Dropout"};
  for (size_t k = 0; k < sizeof words / sizeof *words; k++)
    for (size_t i = 0, length = strlen(words[k]); i + length <= size; i++)
      if (data[i] == (uint8_t)words[k][0] && !memcmp(data + i, words[k], length)) return 1;
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  onnx_context *ctx = fuzz_context();
  onnx_model *model = fuzz_model(ctx, data, size);
  onnx_session_options options = {.config = {.max_memory = 1 << 20,
                                             .max_nodes = FUZZ_MAX_NODES,
                                             .max_iterations = 100,
                                             .portable = 1}};
  onnx_session *portable = model ? onnx_session_create(model, &options, NULL) : NULL;
  const onnx_tensor *first[MOST_PORTS], *other[MOST_PORTS];
  request r;
  if (portable && prepare(ctx, model->graph, portable, &r)) {
    request all = r;
    add_inner_values(ctx, model->graph, &all);
    int ran = run(ctx, portable, &all, first), varies = may_be_random(data, size);
    for (int i = 0; i < 3; i++) {
      options.target = i == 1 ? "static" : "cpu";
      options.config.portable = 0;
      options.config.unfused = 1;
      options.config.shapes = r.feeds;
      options.config.shape_count = i == 1 ? r.feed_count : 0;
      onnx_session *s = i ? onnx_session_create(model, &options, NULL) : portable;
      if (i == 2) run(ctx, s, &r, other); /* weights are packed from the second run on */
      int comparable = run(ctx, s, &r, other) && ran && !varies && i < 2;
      for (size_t k = 0; comparable && k < r.fetch_count; k++)
        compare(ctx, first[k], other[k], options.target);
      if (i) onnx_session_close(s);
    }
    run_fused(ctx, model, options, &r);
    drop_declarations(model->graph, 1);
    onnx_session *undeclared = ran ? onnx_session_create(model, &options, NULL) : NULL;
    onnx_map symbols = {0};
    ran = run(ctx, undeclared, &all, first);
    onnx_session_close(undeclared);
    if (ran && !onnx_infer_shapes(ctx, model, &(onnx_infer_options){.max_nodes = FUZZ_MAX_NODES}))
      for (size_t k = 0; k < all.fetch_count; k++) {
        const onnx_value_info *info = onnx_find_value_info(model->graph, onnx_text(all.fetches[k]));
        if (first[k] && info) check_claim(ctx, &symbols, info, first[k]);
      }
  }
  onnx_session_close(portable);
  onnx_destroy(ctx);
  return 0;
}
