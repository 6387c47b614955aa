/* onnxc passes: lists the passes of the core, and then those of the simplifier. */
#include "../cli.h"
#include "onnx_simplify.h"

static void print_passes(const onnx_pass *(*pass_at)(size_t)) {
  for (size_t i = 0; pass_at(i); i++) {
    const onnx_pass *pass = pass_at(i);
    printf("%-37s %s%s\n", pass->name, pass->opt_in ? "(opt-in) " : "", pass->description);
  }
}

static int run_passes(const invocation *call) {
  (void)call;
  print_passes(onnx_pass_at);
  print_passes(onnx_simplify_pass_at);
  return EXIT_OK;
}

const command_spec passes_command = {
    .name = "passes",
    .operands = "",
    .min_operands = 0,
    .max_operands = 0,
    .summary = "List the passes of optimize",
    .example = "| grep fuse",
    .run = run_passes,
};
