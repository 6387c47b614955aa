/* onnxc optimize and onnxc passes. */
#include "cli.h"

#include <string.h>

/* The names in all uses of an option, split at commas. Null if it is not used. */
static const char *const *names_in(const invocation *call, const char *name, size_t *count) {
  ONNX_LIST(const char *) names = {0};
  const char *list;
  for (size_t i = 0; (list = next_option(call, name, &i)) != NULL;) {
    char *copy = onnx_alloc(call->ctx, strlen(list) + 1, 1);
    if (!copy || !onnx_reserve(call->ctx, &names, strlen(list) + 1, sizeof *names.data) ||
        !names.data)
      break;
    for (char *word = strtok(memcpy(copy, list, strlen(list) + 1), ", "); word;
         word = strtok(NULL, ", "))
      names.data[names.count++] = word;
  }
  *count = names.count;
  return names.data;
}

static void add_external_size(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  (void)ctx, (void)temporary;
  *(uint64_t *)user += tensor->external_bytes.size;
}

/* The file's size with that of its external data, which it also gives apart. */
static uint64_t size_of(onnx_context *ctx, onnx_model *model, uint64_t *external) {
  uint64_t size = 0;
  *external = 0;
  onnx_encoded_size(ctx, ONNX_MODEL(model), &size);
  onnx_visit_tensors(ctx, model, add_external_size, external);
  return size + *external;
}

static void show_report(onnx_context *ctx, FILE *file, const onnx_report *report,
                        operator_counts *counts, const uint64_t size[2]) {
  const operator_count *row;
  sort_operators(counts);
  if (report->changes)
    (void)fprintf(file, "%-38s %9s\n", "Pass", "Changes");
  else
    (void)fputs("No pass applies.\n", file);
  for (size_t i = 0; i < report->passes.count; i++)
    if (report->passes.data[i].changes)
      (void)fprintf(file, "  %-36s %9zu\n", report->passes.data[i].pass->name,
                    report->passes.data[i].changes);
  (void)fprintf(file, "\n%-28s %9s %9s\n", "Operator", "Before", "After");
  for (size_t i = 0; (row = operator_row(counts, i)) != NULL; i++) {
    (void)fputs("  ", file);
    put_padded(file, row->name, 26);
    (void)fprintf(file, " %9zu %9zu\n", row->count[0], row->count[1]);
  }
  (void)fprintf(file, "%-28s %9zu %9zu\n", "Nodes", counts->nodes[0], counts->nodes[1]);
  (void)fprintf(file, "%-28s %9s %9s\n", "Size", size_text(ctx, size[0]), size_text(ctx, size[1]));
}

/* Whether more would go if the overridable initializers were constants. It spends the model. */
static int freezing_helps(const invocation *call, onnx_model *model,
                          onnx_optimize_options options) {
  onnx_context *ctx = call->ctx;
  operator_counts counts = {0};
  count_operators(ctx, model, &counts, 0);
  options.add = (const char *const[]){"freeze_initializers"};
  options.add_count = 1;
  if (onnx_optimize(ctx, model, &options, NULL)) return onnx_clear(ctx), 0;
  count_operators(ctx, model, &counts, 1);
  return counts.nodes[1] < counts.nodes[0];
}

int command_optimize(const invocation *call) {
  onnx_context *ctx = call->ctx;
  onnx_optimize_options options = {0};
  onnx_report report;
  operator_counts counts = {0};
  uint64_t size[2], external;
  options.names = names_in(call, "--passes", &options.name_count);
  options.add = names_in(call, "--add", &options.add_count);
  options.skip = names_in(call, "--skip", &options.skip_count);
  onnx_graph nothing = {0};
  onnx_model empty = {.graph = &nothing}; /* to vet the names before a large file is read */
  if (onnx_optimize(ctx, &empty, &options, NULL) == ONNX_ERROR_ARGUMENT)
    return usage_error(call, "%s", onnx_message(ctx));

  onnx_model *model = open_model(call, call->words[0], NEEDS_GRAPH | NEEDS_WEIGHTS);
  if (!model) return EXIT_FAILED;
  int to_file = strcmp(call->words[1], "-") != 0;
  count_operators(ctx, model, &counts, 0);
  size[0] = size_of(ctx, model, &external);
  if (onnx_optimize(ctx, model, &options, &report))
    return onnx_locate(ctx, "%s: ", call->words[0]), EXIT_FAILED;
  count_operators(ctx, model, &counts, 1);
  store_model(call, model,
              external && report.changes && to_file ? ONNX_WEIGHTS_EXTERNAL
                                                    : ONNX_WEIGHTS_AS_THEY_ARE);
  size[1] = size_of(ctx, model, &external);
  if (onnx_failed(ctx)) return EXIT_FAILED;
  show_report(ctx, to_file ? stdout : stderr, &report, &counts, size);
  if (report.overridable && freezing_helps(call, model, options))
    notice("%zu initializers are also inputs, so a caller may override them, and that holds "
           "rewrites back; --add freeze_initializers makes them constants",
           report.overridable);
  return EXIT_OK;
}

int command_passes(const invocation *call) {
  const onnx_pass *pass;
  (void)call;
  for (size_t i = 0; (pass = onnx_pass_at(i)) != NULL; i++)
    printf("%-37s %s%s\n", pass->name, pass->opt_in ? "(opt-in) " : "", pass->description);
  return EXIT_OK;
}
