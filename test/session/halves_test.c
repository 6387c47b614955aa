#include "onnx_session.h"
#include "test.h"

/* Every half, and a few more so that the last vector is not whole. */
enum { HALF_COUNT = 65536 + 3 };

static int is_half_nan(uint16_t bits) { return (bits & 0x7fff) > 0x7c00; }

TEST(halves_round_alike_when_tuned_and_portable) {
  onnx_model *model =
      parse_model(ctx, "opset 14; in x float16[N]; out y float16[N];"
                       "const third float16[]{0.333}; const big float16[]{3};"
                       "a = Mul(x,third); b = Mul(a,big); c = Add(b,x); y = Relu(c)");
  uint16_t *halves = onnx_alloc(ctx, HALF_COUNT, sizeof *halves);
  REQUIRE(model && halves);
  for (size_t i = 0; i < HALF_COUNT; i++) halves[i] = (uint16_t)(i + 0x3c00);
  onnx_feed x = {"x", {.type = ONNX_FLOAT16, .rank = 1, .dims = {HALF_COUNT}, .data = halves}};
  onnx_session *sessions[2];
  const onnx_array *y[2] = {0};
  for (uint32_t i = 0; i < 2; i++) {
    sessions[i] =
        onnx_session_create(model, &(onnx_session_options){.config = {.portable = i}}, NULL);
    CHECK(sessions[i] && !onnx_session_run(sessions[i], &x, 1, ONNX_NAMES("y"), &y[i], NULL));
  }
  size_t wrong = 0;
  for (size_t i = 0; y[0] && y[1] && i < HALF_COUNT; i++) {
    uint16_t tuned = ((uint16_t *)y[0]->data)[i], portable = ((uint16_t *)y[1]->data)[i];
    wrong += tuned != portable && !(is_half_nan(tuned) && is_half_nan(portable));
  }
  CHECK_INT(wrong, 0);
  onnx_session_close(sessions[0]);
  onnx_session_close(sessions[1]);
}
