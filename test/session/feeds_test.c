#include "sessions.h"

TEST(a_wrong_feed_says_what_is_expected) {
  for (int target = 0; target < 2; target++) {
    onnx_session *s = open_on(ctx, target ? "static" : "cpu", chain, PLAIN);
    onnx_feed x = feed(ctx, "x", "float[1,2]{1,2}");
    CHECK_HAS(fetch(ctx, s, "y", FEEDS(feed(ctx, "X", "float[1,2]{1}"))),
              "no value 'X'; its inputs are: x, w, other");
    CHECK_HAS(fetch(ctx, s, "y", FEEDS(feed(ctx, "x", "double[1,2]{1}"))),
              "'x' must be float[?,2], but is double[1,2]");
    CHECK_HAS(fetch(ctx, s, "y", FEEDS(feed(ctx, "x", "float[1,3]{1}"))), "must be float[?,2]");
    CHECK_HAS(fetch(ctx, s, "y", FEEDS(x, x)), "fed twice");
    CHECK_HAS(fetch(ctx, s, "q", &x, 1), "its outputs are: y, z");
    CHECK_HAS(fetch(ctx, s, "z", &x, 1), "input 'other' is needed");
    CHECK_TEXT(fetch(ctx, s, "y", &x, 1), "float[1,2]{11,44}");
    size_t count;
    CHECK_TEXT(onnx_session_inputs(s, &count)[1].name, "other");
    CHECK_INT(count, 2);
    CHECK_INT(onnx_session_outputs(s, &count)->value.dims[1], 2);
    onnx_session_close(s);
  }
}
