/* How the commands open models. */
#define _POSIX_C_SOURCE 200809L
#include "command.h"

#include <unistd.h>

TEST(the_command_converts_a_newer_model_with_a_notice) {
  write_model(ctx, "newer.onnx", "ir 99; opset 99");
  CHECK_RUN("convert newer.onnx newer.onnx", "");
  CHECK_HAS(command_errors(ctx), "is newer than this onnxc");
}

TEST(the_commands_follow_links_to_weights_only_when_told_to) {
  make_test_folder("linked");
  make_test_folder("linked/test_data_set_0");
  write_tensor(ctx, "linked/test_data_set_0/output_0.pb", "float[1]{300}");
  write_model(ctx, "linked/model.onnx",
              "opset 13; const w float[300]{1}; y = ReduceSum(w); out y float[1]");
  CHECK_RUN("convert linked/model.onnx linked/model.onnx --external-data", "");
  CHECK_INT(rename("linked/model.onnx.data", "linked/blob"), 0);
  CHECK_INT(symlink("blob", "linked/model.onnx.data"), 0);

  CHECK_REFUSES("check linked/model.onnx", 1, "is a link");
  CHECK_PRINTS("test linked", 1, "is a link");
  CHECK_RUN("check linked/model.onnx --trust-links", ": ok");
  CHECK_RUN("test linked --trust-links", "1 passed");
  CHECK_RUN("run linked/model.onnx --trust-links", "= 300");
  CHECK_RUN("embed linked/model.onnx --trust-links", "onnx_op_ReduceSum");
  CHECK_RUN("optimize linked/model.onnx folded.onnx --trust-links", "ReduceSum");
  CHECK_RUN("infer linked/model.onnx unlinked_1.onnx --trust-links", "");
  CHECK(file_exists("unlinked_1.onnx"));
  CHECK_RUN("convert linked/model.onnx unlinked_2.onnx --trust-links", "");
  CHECK(file_exists("unlinked_2.onnx"));
}
