/* onnxc optimize and onnxc passes. */
#include "onnx_simplify.h"
#include "values.h"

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
static int freezing_helps(onnx_context *ctx, onnx_model *model, onnx_simplify_options options) {
  operator_counts counts = {0};
  count_operators(ctx, model, &counts, 0);
  options.passes.add = (const char *const[]){"freeze_initializers"};
  options.passes.add_count = 1;
  options.shape_count = 0;
  if (onnx_simplify(ctx, model, &options, NULL)) return onnx_clear(ctx), 0;
  count_operators(ctx, model, &counts, 1);
  return counts.nodes[1] < counts.nodes[0];
}

/* Returns 0 after a usage error. The names are vetted now, before a large file is read. */
static int read_options(const invocation *call, onnx_simplify_options *options) {
  onnx_graph nothing = {0};
  onnx_model empty = {.graph = &nothing};
  feed_list given = {0};
  long long growth = count_option(call, "--max-growth", 0, INT32_MAX);
  options->passes.names = names_in(call, "--passes", &options->passes.name_count);
  options->passes.add = names_in(call, "--add", &options->passes.add_count);
  options->passes.skip = names_in(call, "--skip", &options->passes.skip_count);
  if (growth < 0 || !parse_shapes(call, &given)) return 0;
  if (option(call, "--data") && !option(call, "--verify"))
    return !usage_error(call, "--data needs --verify");
  if (onnx_simplify(call->ctx, &empty, options, NULL) == ONNX_ERROR_ARGUMENT)
    return !usage_error(call, "%s", onnx_message(call->ctx));
  onnx_input_shape *shapes = onnx_alloc(call->ctx, given.count, sizeof *shapes);
  for (size_t i = 0; shapes && i < given.count; i++)
    shapes[options->shape_count++] = (onnx_input_shape){
        given.data[i].name, given.data[i].value.dims, (size_t)given.data[i].value.rank};
  options->shapes = shapes;
  options->max_growth = (size_t)growth + (!growth && option(call, "--max-growth")); /* 0: default */
  return 1;
}

/* A second model beside the one that is changed in place. It shares the weights. */
static onnx_model *original_of(onnx_context *ctx, const onnx_model *model) {
  onnx_model *copy = onnx_alloc(ctx, 1, sizeof *copy);
  if (!copy) return NULL;
  copy->ir_version = model->ir_version;
  copy->opset_import = model->opset_import;
  copy->graph = onnx_clone_graph(ctx, model->graph);
  if (onnx_edit_rare(ctx, copy)) copy->rare->unknown = onnx_unknown(model);
  return copy;
}

int command_optimize(const invocation *call) {
  onnx_context *ctx = call->ctx;
  onnx_simplify_options options = {0};
  onnx_report report;
  operator_counts counts = {0};
  uint64_t size[2], external;
  if (!read_options(call, &options)) return EXIT_USAGE;
  onnx_model *model = open_model(call, call->words[0], NEEDS_GRAPH | NEEDS_WEIGHTS);
  if (!model) return EXIT_FAILED;
  onnx_model *original = option(call, "--verify") ? original_of(ctx, model) : NULL;
  const char *out = call->words[1];
  FILE *file = !strcmp(out, "-") || !strcmp(out, "/dev/stdout") || !strcmp(out, "/dev/fd/1")
                   ? stderr
                   : stdout;
  count_operators(ctx, model, &counts, 0);
  size[0] = size_of(ctx, model, &external);
  if (onnx_simplify(ctx, model, &options, &report))
    return onnx_locate(ctx, "%s: ", call->words[0]), EXIT_FAILED;
  double difference = original ? verify(call, original, model) : 0;
  count_operators(ctx, model, &counts, 1);
  store_model(call, model,
              external && report.changes && file == stdout ? ONNX_WEIGHTS_EXTERNAL
                                                           : ONNX_WEIGHTS_AS_THEY_ARE);
  size[1] = size_of(ctx, model, &external);
  if (onnx_failed(ctx)) return EXIT_FAILED;
  show_report(ctx, file, &report, &counts, size);
  if (original) (void)fprintf(file, "\nVerified: the largest difference is %g.\n", difference);
  if (report.overridable && freezing_helps(ctx, model, options))
    notice("%zu initializers are also inputs, so a caller may override them, and that holds "
           "rewrites back; --add freeze_initializers makes them constants",
           report.overridable);
  return EXIT_OK;
}

int command_passes(const invocation *call) {
  const onnx_pass *(*const lists[])(size_t) = {onnx_pass_at, onnx_simplify_pass_at};
  const onnx_pass *pass;
  (void)call;
  for (size_t list = 0; list < 2; list++)
    for (size_t i = 0; (pass = lists[list](i)) != NULL; i++)
      printf("%-37s %s%s\n", pass->name, pass->opt_in ? "(opt-in) " : "", pass->description);
  return EXIT_OK;
}
