#include "sessions.h"

static void count_clips(void *count, const onnx_node *node, int done) {
  if (done && onnx_is(node->op_type, "Clip")) *(size_t *)count += 1;
}

TEST(a_clip_is_fused_only_while_nothing_else_needs_its_input) {
  size_t clips = 0;
  onnx_session *s = open_on(
      ctx, NULL,
      "in x float[3]; const low float[]{0}; const high float[]{6}; a=Add(x,x); y=Clip(a,low,high)",
      (onnx_session_config){.observe = count_clips, .user = &clips});
  onnx_feed x = feed(ctx, "x", "float[3]{-1,2,5}");
  CHECK_TEXT(fetch(ctx, s, "y", &x, 1), "float[3]{0,4,6}");
  CHECK_INT(clips, 0);

  const onnx_array *results[2];
  REQUIRE(!onnx_session_run(s, &x, 1, ONNX_NAMES("a", "y"), results, NULL));
  CHECK_TEXT(describe_tensor(ctx, onnx_tensor_from_array(ctx, NULL, results[0])),
             "float[3]{-2,4,10}");
  CHECK_INT(clips, 1);

  CHECK_TEXT(fetch(ctx, s, "y", FEEDS(x, feed(ctx, "high", "float[]{3}"))), "float[3]{0,3,3}");
  CHECK_INT(clips, 2);
  onnx_session_close(s);
}
