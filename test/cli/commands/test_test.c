/* onnxc test. */
#include "command.h"

/* The case computes {-1, -100}. */
static void write_case(onnx_context *ctx, const char *expected) {
  make_test_folder("cases");
  make_test_folder("cases/neg");
  make_test_folder("cases/neg/test_data_set_0");
  write_model(ctx, "cases/neg/model.onnx", "opset 13; in x float[2]; y = Neg(x); out y float[2]");
  write_tensor(ctx, "cases/neg/test_data_set_0/input_0.pb", "float[2]{1,100}");
  write_tensor(ctx, "cases/neg/test_data_set_0/output_0.pb", expected);
}

TEST(the_test_command_runs_a_case_or_a_folder_of_them) {
  write_case(ctx, "float[2]{-1,-100}");
  CHECK_RUN("test cases cases/neg", "ok      cases/neg\nok      cases/neg\n2 passed, 0 failed\n");
  CHECK_RUN("test cases --target static", "1 passed");
  CHECK_PRINTS("test cases --target abacus", 1, "abacus");
}

TEST(the_test_command_says_what_differs) {
  write_case(ctx, "float[2]{-1.5,-100}");
  CHECK_PRINTS("test cases", 1, "'y' is wrong: 1 of 2 values differ; number 0 is -1, not -1.5\n");
  write_case(ctx, "float[1]{-1}");
  CHECK_PRINTS("test cases", 1, "it is float[2], not float[1]");
}

TEST(the_test_command_takes_tolerances) {
  write_case(ctx, "float[2]{-1.5,-100}");
  CHECK_RUN("test cases --rtol 0.4", "1 passed");
  CHECK_PRINTS("test cases --atol 0.4", 1, "1 failed");
  CHECK_RUN("test cases --atol 0.5", "1 passed");
  CHECK_RUN("test cases --share 0.005", "1 passed");
  CHECK_PRINTS("test cases --share 0.004", 1, "1 failed");
  CHECK_REFUSES("test . --rtol -1", 2, "--rtol takes a number");
  CHECK_REFUSES("test . --atol 1x", 2, "--atol takes a number");
}
