/* onnxc embed: C source that holds a model, and the table of just its operators.
 *
 * Weights are used in place only if they are raw and aligned. To align one, a filler goes before
 * it: a `name` field of the graph, which the real name at the end overrides. */
#include "values.h"

#include <string.h>

enum { ALIGNMENT = 16, MODEL_GRAPH = 7, GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5 };

static void make_raw(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  (void)temporary, (void)user;
  if (tensor->data_type == ONNX_STRING || tensor->raw_data.size) return;
  const onnx_array *array = onnx_array_from_tensor(ctx, tensor);
  onnx_tensor *raw = array ? onnx_tensor_from_array(ctx, NULL, array) : NULL;
  if (!raw) return;
  raw->name = tensor->name;
  raw->rare = tensor->rare;
  *tensor = *raw;
}

/* Where the weights lie within an initializer or a Constant; or null. */
static const char *weights_in(onnx_context *ctx, const onnx_field *field) {
  const onnx_tensor *tensor = NULL;
  if (field->wire_type != ONNX_WIRE_BYTES) return NULL;
  if (field->number == GRAPH_INITIALIZER)
    tensor = onnx_decode_part(ctx, ONNX_KIND_TENSOR, field->bytes);
  const onnx_attribute *value =
      field->number == GRAPH_NODE
          ? onnx_find_attribute(onnx_decode_part(ctx, ONNX_KIND_NODE, field->bytes), "value")
          : NULL;
  if (value && value->type == ONNX_ATTR_TENSOR) tensor = value->value.t;
  return tensor && tensor->raw_data.size ? tensor->raw_data.data : NULL;
}

static void append_graph(onnx_context *ctx, text_buffer *out, onnx_string graph, onnx_string name) {
  size_t start = out->count + 6;
  onnx_string whole = graph, last = {0};
  append(ctx, out, "%c%5s", MODEL_GRAPH << 3 | ONNX_WIRE_BYTES, ""); /* and room for the length */
  for (onnx_field field; onnx_next_field(&graph, &field); whole = graph) {
    const char *weights = weights_in(ctx, &field);
    size_t gap = weights ? (0 - (out->count + (size_t)(weights - whole.data))) % ALIGNMENT : 0;
    char filler[ALIGNMENT + 2] = {GRAPH_NAME << 3 | ONNX_WIRE_BYTES};
    gap += gap == 1 ? ALIGNMENT : 0;
    filler[1] = (char)(gap - 2);
    append_string(ctx, out, (onnx_string){filler, gap});
    append_string(ctx, out, (onnx_string){whole.data, whole.size - graph.size});
  }
  onnx_put_fields(ctx, &last, &(onnx_field){GRAPH_NAME, ONNX_WIRE_BYTES, 0, name}, 1);
  append_string(ctx, out, last);
  for (size_t i = 0; i < 5 && !onnx_failed(ctx); i++)
    out->data[start - 5 + i] = (char)(((out->count - start) >> 7 * i & 0x7f) | (i < 4 ? 0x80 : 0));
}

static onnx_string aligned_encoding(onnx_context *ctx, onnx_model *model) {
  text_buffer out = {0};
  onnx_string rest;
  onnx_sort_nodes(ctx, model->graph);
  onnx_visit_tensors(ctx, model, make_raw, NULL);
  onnx_encode(ctx, ONNX_MODEL(model), &rest);
  onnx_string whole = rest;
  for (onnx_field field; onnx_next_field(&rest, &field); whole = rest) {
    if (field.number == MODEL_GRAPH && field.wire_type == ONNX_WIRE_BYTES)
      append_graph(ctx, &out, field.bytes, model->graph->name);
    else
      append_string(ctx, &out, (onnx_string){whole.data, whole.size - rest.size});
  }
  return contents(&out);
}

static void print_operators(onnx_context *ctx, const onnx_model *model, const char *name) {
  operator_counts counts = {0};
  size_t function_count;
  onnx_function *functions = onnx_decode_functions(ctx, model, &function_count);
  const onnx_operator *op;
  count_operators(ctx, model, &counts, 0);
  for (size_t i = 0; i < function_count; i++)
    count_operators(ctx, &(onnx_model){.graph = &functions[i].body}, &counts, 0);
  puts("\n#ifndef ONNX_NO_OPERATORS\nstruct onnx_operator;");
  for (int defining = 0; defining < 2; defining++) {
    if (defining)
      printf("\nconst struct onnx_operator *%s_operators(size_t index) {\n  switch (index) {\n",
             name);
    for (size_t i = 0, used = 0; (op = onnx_operator_at(i)) != NULL; i++) {
      char key[80];
      (void)snprintf(key, sizeof key, "%s%s%s", op->domain, *op->domain ? "." : "", op->op_type);
      if (!onnx_map_get(&counts.by_name, onnx_text(key))) continue;
      if (defining)
        printf("  case %zu: return onnx_op_%s();\n", used++, op->op_type);
      else
        printf("const struct onnx_operator *onnx_op_%s(void);\n", op->op_type);
    }
  }
  puts("  default: return NULL;\n  }\n}\n#endif");
}

int command_embed(const invocation *call) {
  const char *name = option(call, "--name") ? option(call, "--name") : "model";
  if (!*name || (*name >= '0' && *name <= '9') ||
      name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
    return usage_error(call, "--name must be a C identifier");
  onnx_model *model = open_model(call, call->words[0], NEEDS_GRAPH | NEEDS_WEIGHTS);
  uint64_t size = 0, external = 0;
  if (model && (size = size_of(call->ctx, model, &external)) >> 31)
    onnx_fail(call->ctx, ONNX_ERROR_LIMIT, "a model of %s is too large to embed",
              size_text(call->ctx, size));
  if (model) onnx_sort_nodes(call->ctx, model->graph); /* a static session does not */
  onnx_string bytes =
      model && !onnx_failed(call->ctx) ? aligned_encoding(call->ctx, model) : onnx_text(NULL);
  if (onnx_failed(call->ctx)) return EXIT_FAILED;
  printf(
      "/* An ONNX model, written by `onnxc embed`. Declare:\n"
      " *   extern const unsigned char %s_data[];\n *   extern const size_t %s_size;\n"
      " *   const onnx_operator *%s_operators(size_t index);   for a session config's built_in\n"
      " * ONNX_NO_OPERATORS leaves the last out. */\n#include <stddef.h>\n\n"
      "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\nextern const unsigned char %s_data[];\nextern "
      "const size_t %s_size;\n\n"
      "#ifdef _MSC_VER\n__declspec(align(16))\n#else\n__attribute__((aligned(16)))\n#endif\nconst "
      "unsigned char %s_data[] = {",
      name, name, name, name, name, name);
  for (size_t i = 0; i < bytes.size; i++)
    printf(i % 24 ? "%u," : "\n%u,", (unsigned)(uint8_t)bytes.data[i]);
  printf("\n};\nconst size_t %s_size = sizeof %s_data;\n", name, name);
  print_operators(call->ctx, model, name);
  puts("\n#ifdef __cplusplus\n}\n#endif");
  onnx_status status;
  onnx_static_needs needs;
  if (onnx_measure_static(model, NULL, &needs, &status))
    notice("a static session will not run it: %s", status.message);
  return EXIT_OK;
}
