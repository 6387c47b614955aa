#include "test.h"

static const char sample[] =
    "import my 1; function {in a; b = LeakyRelu(a) alpha=@k; out b} F my; in x float[N,0,?]; in c "
    "bool[];"
    "const w float[2]{1,2}; t = my.F(x) k=0.0 n=0 s='' l=[1,-2] fs=[1.5] ss=['a'] v=int64[1]{7};"
    "y = If(c) then_branch={z = Add(t,w); out z} else_branch={z = Neg(t); out z}; out y float[N]";

static onnx_string encoded(onnx_context *ctx, int kind, const void *part) {
  onnx_string bytes;
  CHECK_OK(onnx_encode(ctx, kind, part, &bytes));
  return bytes;
}

static onnx_string recoded(onnx_context *ctx, int kind, onnx_string bytes) {
  return encoded(ctx, kind, onnx_decode_part(ctx, kind, bytes));
}

TEST(a_model_comes_back_byte_for_byte) {
  onnx_string bytes = encoded(ctx, ONNX_KIND_MODEL, parse_model(ctx, sample));
  CHECK_SAME(recoded(ctx, ONNX_KIND_MODEL, bytes), bytes);
}

TEST(other_encodings_become_canonical) {
  CHECK_SAME(recoded(ctx, ONNX_KIND_TENSOR,
                     BYTES("\x10\x81\x00\x0a\x02\x02\x03\x25"
                           "abcd\x22\x04"
                           "efgh")),
             BYTES("\x08\x02\x08\x03\x10\x01\x22\x08"
                   "abcdefgh"));
  CHECK_SAME(
      recoded(ctx, ONNX_KIND_MODEL, BYTES("\x3a\x03\x12\x01g\x08\x01\x3a\x02\x0a\x00\x08\x00")),
      BYTES("\x08\x00\x3a\x05\x0a\x00\x12\x01g"));
  CHECK_SAME(recoded(ctx, ONNX_KIND_DIMENSION, BYTES("\x08\x00\x12\x01N")), BYTES("\x12\x01N"));
}

TEST(bad_bytes_name_the_field_and_the_offset) {
  onnx_model *model;
  CHECK_FAILS(onnx_decode_model(ctx, "\x3a\x06\x0a\x04\x2a\x02\x0a\x09", 8, &model),
              ONNX_ERROR_FORMAT,
              "graph.node[0].attribute[0].name: length 9 runs past the end of the file at byte 6");
  CHECK(!model);
}

TEST(the_size_of_a_decode_is_known_in_advance) {
  onnx_string bytes = encoded(ctx, ONNX_KIND_MODEL, parse_model(ctx, sample));
  onnx_model *model;
  size_t size;
  CHECK_OK(onnx_decoded_size(ctx, ONNX_KIND_MODEL, bytes.data, bytes.size, &size));
  for (size_t less = 0; less < 2; less++) {
    onnx_context *fixed = onnx_create(
        &(onnx_options){.buffer = onnx_alloc(ctx, size, 1), .buffer_size = size - less});
    CHECK_INT(onnx_decode_model(fixed, bytes.data, bytes.size, &model),
              less ? ONNX_ERROR_MEMORY : ONNX_OK);
  }
}

TEST(every_truncation_is_refused_or_comes_back) {
  onnx_string bytes = encoded(ctx, ONNX_KIND_MODEL, parse_model(ctx, sample));
  for (size_t size = 0; size < bytes.size; size++) {
    onnx_string cut = {memcpy(onnx_alloc(ctx, size, 1), bytes.data, size), size};
    onnx_model *model;
    int code = onnx_decode_model(ctx, cut.data, cut.size, &model);
    if (code)
      CHECK_FAILS(code, ONNX_ERROR_FORMAT, "at byte");
    else
      CHECK_SAME(encoded(ctx, ONNX_MODEL(model)), cut);
  }
}
