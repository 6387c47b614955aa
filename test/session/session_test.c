#include "sessions.h"

static int accepts_remote(const char *target) {
  return !strncmp(target, "remote:", 7) || !strcmp(target, "cpu");
}
static void *remote_create(onnx_context *ctx, const onnx_model *model,
                           const onnx_session_options *options) {
  if (!strcmp(options->target, "remote:down") || !model)
    onnx_fail(ctx, ONNX_ERROR_IO, "it is down");
  return onnx_alloc(ctx, 1, 1);
}

TEST(exactly_one_factory_must_accept_the_target) {
  const onnx_factory remote = {"remote:HOST", accepts_remote, remote_create, NULL, NULL},
                     *list = &remote;
  onnx_session_config config = {.factories = &list, .factory_count = 1};
  onnx_session *s = open_on(ctx, "remote:up", chain, config);
  CHECK(s && !status.code);
  onnx_session_close(s);
  CHECK(!open_on(ctx, "remote:down", chain, config));
  CHECK_TEXT(status.message, "it is down");
  CHECK(!open_on(ctx, "gpu", chain, config));
  CHECK_TEXT(status.message,
             "no factory accepts the target 'gpu'; the targets are: cpu, static, remote:HOST");
  CHECK(!open_on(ctx, "cpu", chain, config));
  CHECK_HAS(status.message, "more than one factory");
}

static void copy_rule(onnx_call *call) { onnx_out_like(call, 0, onnx_in(call, 0)); }

TEST(what_a_failed_search_gives_may_be_passed_on) {
  size_t count = 1;
  CHECK(onnx_tensor_count(NULL) == -1 && onnx_array_count(NULL) == -1 && !onnx_array_bytes(NULL));
  CHECK(!onnx_get_graphs(NULL, &count) && !count && !onnx_session_inputs(NULL, NULL));
  CHECK(!onnx_clone_graph(ctx, NULL));
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_ARGUMENT, "null");
  const onnx_operator own = {.op_type = "Neg", .rule = copy_rule, .flags = ONNX_VIEW}, *list = &own;
  onnx_session *s = open_on(ctx, NULL, "const x float[]{2}; y=Neg(x)",
                            (onnx_session_config){.operators = &list, 1});
  CHECK_TEXT(fetch(ctx, s, "y", NULL, 0), "float[]{2}");
  onnx_session_close(s);
}

TEST(a_session_takes_its_depth_and_its_shapes_from_the_config) {
  CHECK(!open_on(ctx, NULL, "in c bool[]; y=If(c) then_branch={out c} else_branch={out c}",
                 (onnx_session_config){.max_depth = 4}));
  CHECK_HAS(status.message, "max_depth, which is 4");
  onnx_feed shape = {"q", {.rank = 2, .dims = {1, 3}}};
  CHECK(!open_on(ctx, "static", chain, (onnx_session_config){.shapes = &shape, 1}));
  CHECK_HAS(status.message, "no value 'q'");
  shape.name = "x";
  CHECK(!open_on(ctx, "static", chain, (onnx_session_config){.shapes = &shape, 1}));
  CHECK_HAS(status.message, "'x' must be float[?,2]");
}
