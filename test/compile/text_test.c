/* The spelling of names and numbers in generated code. */
#include "../../extras/compile/writer.h"
#include "test.h"

#include <float.h>
#include <math.h>

static const char *spelled(onnx_context *ctx, onnxi_c_kind kind, size_t size, const void *value) {
  onnxi_text text = onnxi_empty_text(ctx);
  onnxi_put_number(&text, kind, size, value);
  return onnxi_chars(&text);
}

#define SPELLED(kind, T, value) spelled(ctx, ONNXI_C_##kind, sizeof(T), &(T){value})

static const char *claimed(onnx_context *ctx, onnx_map *taken, onnx_string name) {
  onnxi_text text = onnxi_empty_text(ctx);
  onnxi_put_identifier(&text, name);
  return onnxi_claim_identifier(taken, &text);
}

static const char *commented(onnx_context *ctx, onnx_string name) {
  onnxi_text text = onnxi_empty_text(ctx);
  onnxi_put_comment_name(&text, name);
  return onnxi_chars(&text);
}

TEST(compiled_integers_are_right_at_any_width_of_the_target) {
  CHECK_TEXT(SPELLED(SIGNED, int8_t, INT8_MIN), "-128");
  CHECK_TEXT(SPELLED(SIGNED, int16_t, -300), "-300");
  CHECK_TEXT(SPELLED(SIGNED, int64_t, INT64_MIN), "INT64_MIN");
  CHECK_TEXT(SPELLED(UNSIGNED, uint8_t, UINT8_MAX), "255");
  CHECK_TEXT(SPELLED(UNSIGNED, uint64_t, UINT64_MAX), "18446744073709551615u");
  CHECK_TEXT(SPELLED(SIZE, size_t, 7), "7");
  CHECK_TEXT(SPELLED(SIZE, size_t, SIZE_MAX), "(size_t)-1");
}

TEST(compiled_floats_are_constants_of_their_own_type) {
  CHECK_TEXT(SPELLED(REAL, float, 6), "6.0f");
  CHECK_TEXT(SPELLED(REAL, float, -0.0f), "-0.0f");
  CHECK_TEXT(SPELLED(REAL, float, 0.1f), "0.1f");
  CHECK_TEXT(SPELLED(REAL, float, 1e20f), "1e+20f");
  CHECK_TEXT(SPELLED(REAL, float, FLT_MAX), "3.40282347e+38f");
  CHECK_TEXT(SPELLED(REAL, float, -INFINITY), "-INFINITY");
  CHECK_TEXT(SPELLED(REAL, float, NAN), "NAN");
  CHECK_TEXT(SPELLED(REAL, double, 0.1), "0.1");
  CHECK_TEXT(SPELLED(REAL, double, HUGE_VAL), "(double)INFINITY");
}

TEST(compiled_floats_read_back_bit_for_bit) {
  for (int i = 0; i < 2000; i++) {
    uint32_t bits = random_below(1 << 16) << 16 | random_below(1 << 16);
    float value;
    memcpy(&value, &bits, sizeof value);
    if (isnan(value)) continue;
    float read_back = strtof(SPELLED(REAL, float, value), NULL);
    uint32_t bits_read;
    memcpy(&bits_read, &read_back, sizeof bits_read);
    CHECK_INT(bits_read, bits);
  }
}

TEST(compiled_comments_cannot_be_ended_or_continued_by_a_name) {
  CHECK_TEXT(commented(ctx, BYTES("a/b:0 */ /* ?\?/ \\\n\0\xe2\x80\xae")),
             "a/b:0 _/ /_ __/ ______");
  char name[1000];
  memset(name, 'n', sizeof name);
  CHECK_INT(strlen(commented(ctx, (onnx_string){name, sizeof name})), 64 + strlen("..."));
}

TEST(compiled_identifiers_differ_even_in_upper_case) {
  onnx_map taken = {0};
  CHECK_TEXT(claimed(ctx, &taken, BYTES("/Conv__1:0/")), "conv_1_0");
  CHECK_TEXT(claimed(ctx, &taken, BYTES("x_2")), "x_2");
  CHECK_TEXT(claimed(ctx, &taken, BYTES("x")), "x");
  CHECK_TEXT(claimed(ctx, &taken, BYTES("X")), "x_3");
  CHECK_TEXT(claimed(ctx, &taken, BYTES("x.3")), "x_3_2");
  CHECK_TEXT(claimed(ctx, &taken, BYTES("\xe5\x85\xa5")), "unnamed");
  CHECK_TEXT(claimed(ctx, &taken, BYTES("")), "unnamed_2");
}

TEST(compiled_lists_break_before_the_item_that_does_not_fit) {
  onnxi_text text = onnxi_empty_text(ctx);
  for (size_t i = 0; i < 10; i++) {
    size_t mark = onnxi_begin_item(&text, i);
    onnxi_putf(&text, "%09d", (int)i);
    onnxi_end_item(&text, mark, 4);
  }
  CHECK_HAS(onnxi_chars(&text), "000000007, 000000008,\n    000000009");
}
