/* onnx_simplify: runs the core's optimizer with shape inference and with this folder's passes. */
#include "simplifier.h"

enum { SIMPLIFY_DEFAULT_GROWTH = 16 * 1024 };

#define LIST_SIMPLIFY_PASS(name) onnxi_pass_##name,
static const onnx_pass *(*const simplify_passes[])(void) = {SIMPLIFY_PASSES(LIST_SIMPLIFY_PASS)};
enum { SIMPLIFY_PASS_COUNT = sizeof simplify_passes / sizeof *simplify_passes };

const onnx_pass *onnx_simplify_pass_at(size_t index) {
  if (index >= SIMPLIFY_PASS_COUNT) return NULL;
  return simplify_passes[index]();
}

int onnxi_is_simplifying(onnx_rewriter *rw) {
  if (SIMPLIFIER(rw)) return 1;
  onnx_fail(rw->ctx, ONNX_ERROR_ARGUMENT, "it works only through onnx_simplify");
  return 0;
}

/* Those who come from onnx/optimizer may ask for these, and are told why they are missing. */
static void refuse_unbuilt_passes(onnx_context *ctx, const char *const *names, size_t count) {
  static const char *const unbuilt[] = {"adjust_add",          "adjust_slice_and_matmul",
                                        "rewrite_input_dtype", "split_init",
                                        "split_predict",       "lift_lexical_references"};
  if (!names) return;
  for (size_t i = 0; i < count; i++)
    for (size_t k = 0; k < sizeof unbuilt / sizeof *unbuilt; k++)
      if (strcmp(names[i], unbuilt[k]) == 0)
        onnx_fail(ctx, ONNX_ERROR_ARGUMENT,
                  "onnx/optimizer's pass %s serves a single back end, and is not built here",
                  names[i]);
}

/* Puts this folder's passes before the caller's own, in scratch memory. */
static void add_simplify_passes(onnx_context *ctx, onnx_optimize_options *options) {
  size_t count = SIMPLIFY_PASS_COUNT + options->extra_count;
  const onnx_pass **passes = (const onnx_pass **)onnx_scratch(ctx, count, sizeof *passes);
  if (!passes) return;
  for (size_t i = 0; i < SIMPLIFY_PASS_COUNT; i++) passes[i] = onnx_simplify_pass_at(i);
  for (size_t i = 0; i < options->extra_count; i++)
    passes[SIMPLIFY_PASS_COUNT + i] = options->extra[i];
  options->extra = passes;
  options->extra_count = count;
}

static void start_simplifier(onnx_context *ctx, onnxi_simplifier *simplifier, onnx_model *model,
                             const onnx_simplify_options *options) {
  memset(simplifier, 0, sizeof *simplifier);
  onnxi_start_inference(&simplifier->inference, ctx, model, &options->inference);
  simplifier->inference.record = onnxi_record_body;
  simplifier->model = model;
  simplifier->reuses_buffers = !options->passes.extra_count;
  simplifier->max_growth = options->max_growth;
  if (!simplifier->max_growth) simplifier->max_growth = SIMPLIFY_DEFAULT_GROWTH;
}

/* Nodes that are inlined are optimized only if the default domain is imported from the start. */
static void import_for_functions(onnx_context *ctx, onnx_model *model,
                                 const onnxi_library *library) {
  onnx_string default_domain = onnx_text("");
  for (size_t i = 0; i < library->count; i++) {
    if (onnx_get_opset(&model->opset_import, default_domain)) return;
    int64_t opset = onnx_get_opset(&library->functions[i].opset_import, default_domain);
    if (opset > 0) onnx_set_opset(ctx, model, "", opset);
  }
}

static void add_early_changes(onnx_report *report, const onnx_pass_report *early) {
  for (size_t i = 0; i < report->passes.count; i++) {
    for (size_t k = 0; k < ONNXI_EARLY_PASS_COUNT; k++) {
      if (report->passes.data[i].pass != early[k].pass) continue;
      report->passes.data[i].changes += early[k].changes;
      report->changes += early[k].changes;
    }
  }
}

/* Does the work of the passes that concern the whole model, if they were chosen. */
static void finish_simplifying(onnx_context *ctx, onnx_model *model, onnx_report *report) {
  for (size_t i = 0; i < report->passes.count && !onnx_failed(ctx); i++) {
    onnx_pass_report *row = &report->passes.data[i];
    if (row->pass == onnxi_pass_inline_functions()) {
      if (row->changes) onnxi_drop_unused_functions(ctx, model);
    } else if (row->pass == onnxi_pass_eliminate_stale_shape()) {
      size_t dropped = onnxi_drop_contradicting_infos(ctx, model->graph);
      row->changes += dropped;
      report->changes += dropped;
    } else if (row->pass == onnxi_pass_rename_input_output()) {
      row->changes = onnxi_rename_interface(ctx, model);
      report->changes += row->changes;
    } else if (row->pass == onnxi_pass_set_unique_name_for_nodes()) {
      row->changes = onnxi_name_nodes(ctx, model->graph);
      report->changes += row->changes;
    }
  }
}

int onnx_simplify(onnx_context *ctx, onnx_model *model, const onnx_simplify_options *options,
                  onnx_report *report) {
  size_t mark = onnx_begin(ctx);
  onnx_simplify_options chosen;
  memset(&chosen, 0, sizeof chosen);
  if (options) chosen = *options;
  onnx_report own_report;
  if (!report) report = &own_report;
  memset(report, 0, sizeof *report);

  refuse_unbuilt_passes(ctx, chosen.passes.names, chosen.passes.name_count);
  refuse_unbuilt_passes(ctx, chosen.passes.add, chosen.passes.add_count);
  onnxi_simplifier simplifier;
  start_simplifier(ctx, &simplifier, model, &chosen);
  add_simplify_passes(ctx, &chosen.passes);
  if (onnx_failed(ctx)) return onnx_end(ctx, mark);
  chosen.passes.infer = onnxi_infer_step;
  chosen.passes.infer_state = &simplifier;

  import_for_functions(ctx, model, &simplifier.inference.library);
  if (chosen.shape_count) onnxi_fix_input_shapes(ctx, model, &chosen);
  onnx_pass_report early[ONNXI_EARLY_PASS_COUNT];
  memset(early, 0, sizeof early);
  onnxi_inline_early(&simplifier, &chosen.passes, early);
  if (onnx_optimize(ctx, model, &chosen.passes, report) == ONNX_OK) {
    add_early_changes(report, early);
    finish_simplifying(ctx, model, report);
  }
  /* The declarations of the outputs are to follow the fixed inputs. */
  if (chosen.shape_count) onnx_infer_shapes(ctx, model, &chosen.inference);
  return onnx_end(ctx, mark);
}
