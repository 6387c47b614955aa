#include "sessions.h"

TEST(any_value_can_be_fed_or_fetched_and_only_what_is_needed_runs) {
  onnx_session *s = open_on(ctx, NULL, chain, PLAIN);
  onnx_feed x = feed(ctx, "x", "float[1,2]{1,2}");
  CHECK_TEXT(fetch(ctx, s, "y", &x, 1), "float[1,2]{11,44}");
  CHECK_TEXT(fetch(ctx, s, "k", NULL, 0), "float[2]{-10,-20}");
  CHECK_TEXT(fetch(ctx, s, "y", FEEDS(x, feed(ctx, "w", "float[2]{0,1}"))), "float[1,2]{1,6}");
  CHECK_TEXT(fetch(ctx, s, "y", FEEDS(feed(ctx, "x", "float[2,2]{1}"))), "float[2,2]{11,21,11,21}");
  CHECK_TEXT(fetch(ctx, s, "b", FEEDS(feed(ctx, "a", "float[2]{-1,3}"))), "float[2]{0,3}");
  CHECK_TEXT(fetch(ctx, s, "y", FEEDS(x, feed(ctx, "k", "float[]{0}"))), "float[1,2]{1,4}");
  CHECK_TEXT(fetch(ctx, s, "y", &x, 1), "float[1,2]{11,44}");
  CHECK_TEXT(describe_tensor(ctx, onnx_tensor_from_array(ctx, NULL, &x.value)), "float[1,2]{1,2}");
  onnx_session_close(s);
}
