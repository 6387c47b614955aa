#include "sessions.h"

TEST(defaults_nest_and_a_closed_session_is_never_handed_out) {
  onnx_model *model = parse_model(ctx, chain), *other = parse_model(ctx, "");
  onnx_session *empty = onnx_session_create(NULL, NULL, NULL);
  CHECK_HAS(fetch(ctx, empty, "k", NULL, 0), "its outputs are: none");
  CHECK(!onnx_push_model(other, NULL) && !onnx_push_model(model, NULL) &&
        onnx_default_model() == model);
  onnx_session *s = onnx_session_create(NULL, NULL, NULL);
  CHECK_TEXT(fetch(ctx, s, "k", NULL, 0), "float[2]{-10,-20}");
  CHECK_INT(onnx_pop_model(other, &status), ONNX_ERROR_ARGUMENT);
  CHECK(!onnx_pop_model(model, NULL) && !onnx_pop_model(other, NULL) && !onnx_default_model());
  CHECK(!onnx_push_session(empty, NULL) && !onnx_push_session(s, NULL) &&
        onnx_default_session() == s);
  onnx_session_close(s);
  CHECK(!onnx_default_session());
  CHECK(onnx_pop_session(empty, NULL) && !onnx_pop_session(s, NULL) &&
        onnx_default_session() == empty);
  CHECK(!onnx_pop_session(empty, NULL));
  onnx_session_close(empty);
}
