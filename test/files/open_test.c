/* Opening a file that is not a model. */
#include "fixtures.h"

TEST(a_file_that_is_no_model_is_named_as_what_it_is) {
  const struct {
    onnx_string bytes;
    const char *what;
  } cases[] = {{BYTES(""), "it is empty"},
               {BYTES("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"},
               {BYTES("\xef\xbb\xbf\n<!DOCTYPE html>"), "an HTML page"},
               {BYTES("\x1f\x8b\x08\0"), "gzip"},
               {BYTES("PK\x03\x04\0\0"), "zip archive or a PyTorch checkpoint"},
               {BYTES("\x80\x02\x8a\x0al"), "PyTorch checkpoint"},
               {BYTES("\x1c\0\0\0TFL3"), "TFLite"},
               {BYTES("\x08\0\0\0\0\0\0\0{\"a\":{}}"), "safetensors"},
               {BYTES("ir_version: 8\ngraph {\n}\n"), "text format"},
               {BYTES("{\"irVersion\": \"8\"}"), "text format"},
               {BYTES("Not Found"), "it is text"},
               {BYTES("\x08\x01\x10\x03\x4a\x01z"), "a lone tensor"},
               {BYTES("\x08\x08\x3a\x10\x0a"), "is truncated or damaged: graph: length 16"},
               {BYTES("\x08\x08\x0e"), "accident.onnx: ir_version: wire type 6"}};
  onnx_model *model;
  for (size_t i = 0; i < COUNT(cases); i++) {
    CHECK_OK(onnx_write_file(ctx, "accident.onnx", cases[i].bytes.data, cases[i].bytes.size));
    CHECK_FAILS(onnx_open_model(ctx, "accident.onnx", NULL, &model), ONNX_ERROR_FORMAT,
                cases[i].what);
    CHECK(!model);
  }
  CHECK_FAILS(onnx_open_model(ctx, ".", NULL, &model), ONNX_ERROR_IO, "is a folder");
  CHECK_FAILS(onnx_open_model(ctx, "absent", NULL, &model), ONNX_ERROR_IO, "cannot open absent");
}
