/* The onnxc command, which the environment variable ONNXC names, as a shell runs it. */
#define _POSIX_C_SOURCE 200809L
#include "onnx_files.h"
#include "test.h"

#include <sys/wait.h>

/* Checks the exit status, and that the standard output or (after a failure) error has `part`. */
#define CHECK_RUN(arguments, status, part) run(__LINE__, ctx, arguments, status, part)

static const char *text_in(onnx_context *ctx, const char *path) {
  onnx_string bytes;
  if (onnx_map_file(ctx, path, &bytes) || !bytes.size) return "";
  return memcpy(onnx_alloc(ctx, bytes.size + 1, 1), bytes.data, bytes.size);
}

static const char *run(int line, onnx_context *ctx, const char *arguments, int status,
                       const char *part) {
  char command[256];
  snprintf(command, sizeof command, "{ $ONNXC %s; } > cli.out 2> cli.err", arguments);
  int result = system(command);
  const char *out = text_in(ctx, "cli.out"), *error = text_in(ctx, "cli.err");
  check_int(__FILE__, line, WIFEXITED(result) ? WEXITSTATUS(result) : -1, status);
  check_has(__FILE__, line, status ? error : out, part);
  if (status) check_same(__FILE__, line, onnx_text(out), BYTES(""));
  return out;
}

static onnx_model *save_sample(onnx_context *ctx) {
  onnx_model *model = parse_model(
      ctx, "opset 13; in x float[N,20]; in c bool[]; const w float[20,20]{1,2};"
           "t = Gemm(x,w) alpha=0.5; out y float[N,20];"
           "y = If(c) then_branch={a = Relu(t); out a} else_branch={b = Relu(x); out b}");
  onnx_set_doc_string(ctx, model->graph->node.data[0], "a remark");
  onnx_set_name(ctx, model->graph->node.data[0], "say \"\x1b\"");
  CHECK_OK(onnx_save_model(ctx, model, "cli.onnx"));
  return model;
}

TEST(the_command_explains_itself) {
  CHECK_RUN("--version", 0, "onnxc " ONNXC_VERSION "\n");
  CHECK_RUN("--help", 0, "  convert ");
  CHECK_RUN("convert --help", 0, "--external-data");
  CHECK_RUN("help draw", 0, "Example:\n  onnxc draw ");
}

TEST(wrong_usage_of_the_command_exits_with_2) {
  CHECK_RUN("", 2, "Usage: onnxc COMMAND");
  CHECK_RUN("polish", 2, "there is no command 'polish'");
  CHECK_RUN("info", 2, "info takes MODEL");
  CHECK_RUN("convert a b c", 2, "Try 'onnxc convert --help'");
  CHECK_RUN("print a --nodes", 2, "print has no option --nodes");
  CHECK_RUN("info a --json=1", 2, "--json takes no value");
  CHECK_RUN("optimize a b --passes", 2, "--passes needs");
  CHECK_RUN("convert a b --external-data --inline-data", 2, "exclude each other");
}

TEST(the_command_shows_a_model) {
  save_sample(ctx);
  const char *out = CHECK_RUN("info cli.onnx --nodes", 0, "t = Gemm(x, w)");
  CHECK_HAS(out, "ai.onnx 13");
  CHECK_HAS(out, "400 values in 1 tensors");
  CHECK(!strchr(out, '\x1b'));
  out = CHECK_RUN("info --json - < cli.onnx", 0, "\"shape\": [\"N\", 20]");
  CHECK_HAS(out, "\"Relu\": 2");
  CHECK_RUN("print -- cli.onnx", 0, "    name: \"say \\\"\\033\\\"\"\n    op_type: \"Gemm\"\n");
  out = CHECK_RUN("draw cli.onnx", 0, "Gemm\\nalpha = 0.5\\nw: float[20");
  CHECK(!strncmp(out, "digraph", 7) && strstr(out, "subgraph cluster_") && !strchr(out, '\x1b'));
}

TEST(the_command_gives_the_checkers_verdict) {
  onnx_model *model = save_sample(ctx);
  CHECK_RUN("check cli.onnx", 0, "cli.onnx: ok\n");
  model->graph->node.data[0]->input.count = 1;
  CHECK_OK(onnx_save_model(ctx, model, "cli.onnx"));
  CHECK_RUN("check cli.onnx", 1, "cli.onnx: graph.node[0] (Gemm");
  CHECK_RUN("check absent.onnx", 1, "cannot open absent.onnx");
  CHECK_OK(onnx_write_file(ctx, "cli.onnx", "\x08\x08", 2));
  CHECK_RUN("check cli.onnx", 1, "has no graph");
}

TEST(the_command_converts_through_pipes_and_over_its_input) {
  onnx_model *model = save_sample(ctx), *back;
  CHECK_RUN("convert cli.onnx cli.onnx --external-data", 0, "");
  CHECK_RUN("print cli.onnx", 0, "value: \"cli.onnx.data\"");
  CHECK_RUN("convert cli.onnx - --external-data", 1, "external data needs a folder");
  CHECK_RUN("convert cli.onnx - | $ONNXC convert - piped.onnx", 0, "");
  CHECK_OK(onnx_load_model(ctx, "piped.onnx", &back));
  CHECK(onnx_equal(ctx, ONNX_MODEL(model), back));
  CHECK_RUN("convert cli.onnx stripped.onnx --strip --inline-data", 0, "");
  CHECK_OK(onnx_load_model(ctx, "stripped.onnx", &back));
  onnx_set_doc_string(ctx, model->graph->node.data[0], NULL);
  CHECK(onnx_equal(ctx, ONNX_MODEL(model), back));

  CHECK(!remove("cli.onnx.data"));
  CHECK_RUN("info cli.onnx", 0, "external");
  CHECK_RUN("convert cli.onnx stripped.onnx", 1, "cli.onnx.data is missing");
  CHECK_OK(onnx_load_model(ctx, "stripped.onnx", &back));
  CHECK(onnx_equal(ctx, ONNX_MODEL(model), back));
}

TEST(the_command_converts_a_newer_model_with_a_notice) {
  CHECK_OK(onnx_save_model(ctx, parse_model(ctx, "ir 99; opset 99"), "newer.onnx"));
  CHECK_RUN("convert newer.onnx newer.onnx", 0, "");
  CHECK_HAS(text_in(ctx, "cli.err"), "is newer than this onnxc");
}

TEST(the_command_refuses_values_that_mean_nothing) {
  save_sample(ctx);
  CHECK_RUN("run cli.onnx --output-dir ''", 2, "--output-dir needs DIR");
  CHECK_RUN("test . --rtol -1", 2, "--rtol takes a number");
  CHECK_RUN("test . --atol 1x", 2, "--atol takes a number");
  CHECK_RUN("run cli.onnx --input-shape nope=1", 1, "no input 'nope'");
  CHECK_RUN("optimize cli.onnx o.onnx --passes fuse_bn", 2, "did you mean fuse_bn_into_conv?");
  CHECK_RUN("optimize cli.onnx /dev/stdout | $ONNXC check -", 0, "ok");
}
