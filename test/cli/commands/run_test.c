/* onnxc run. */
#include "command.h"

static void write_run_files(onnx_context *ctx) {
  write_model(ctx, "run.onnx", "opset 13; in x float[N]; t = Neg(x); y = Relu(t); out y float[N]");
  make_test_folder("given");
  write_tensor(ctx, "given/input_0.pb", "float[2]{1,-2}");
}

TEST(the_run_command_reads_inputs_from_files) {
  write_run_files(ctx);
  CHECK_RUN("run run.onnx --data given", "y: float[2] = 0, 2\n");
  write_tensor(ctx, "doubles.pb", "double[1]{-7}");
  CHECK_RUN("run run.onnx --data given --input x=doubles.pb", "y: float[1] = 7\n");
  CHECK_HAS(command_errors(ctx), "input 'x' is converted from float64 to float32");
}

TEST(the_run_command_makes_up_inputs_of_a_given_shape) {
  write_run_files(ctx);
  const char *out = CHECK_RUN("run run.onnx --input-shape x=20", "y: float[20] = ");
  CHECK_HAS(out, " ...\n  min 0, max ");
  CHECK_REFUSES("run run.onnx --input-shape nope=1", 1, "no input 'nope'");
  CHECK_REFUSES("run run.onnx --input-shape x=1,", 2, "--input-shape takes NAME=1,3,8,8");
}

TEST(the_run_command_computes_an_inner_value) {
  write_run_files(ctx);
  CHECK_TEXT(CHECK_RUN("run run.onnx --data given --output t", ""), "t: float[2] = -1, 2\n");
}

TEST(the_run_command_writes_outputs_that_it_can_read) {
  write_run_files(ctx);
  CHECK_RUN("run run.onnx --data given --output-dir new/results", "new/results/y.npy\n");
  CHECK_RUN("run run.onnx --input new/results/y.npy --output x", "x: float[2] = 0, 2\n");
  CHECK_RUN("run run.onnx --data given --output-dir new --format pb", "new/output_0.pb\n");
  CHECK_RUN("run run.onnx --input x=new/output_0.pb --output x", "x: float[2] = 0, 2\n");
  CHECK_REFUSES("run run.onnx --format pb", 2, "--format needs --output-dir");
}

TEST(the_run_command_uses_the_chosen_target) {
  write_run_files(ctx);
  CHECK_RUN("run run.onnx --data given --target static", "y: float[2] = 0, 2\n");
  CHECK_REFUSES("run run.onnx --data given --target abacus", 1, "abacus");
}

TEST(the_run_command_gives_the_same_results_on_several_threads) {
  write_model(ctx, "threads.onnx", "opset 13; in x float[96,96]; y = MatMul(x,x); out y");
  const char *alone = CHECK_RUN("run threads.onnx", "mean");
  CHECK_TEXT(CHECK_RUN("run threads.onnx --threads 2", "mean"), alone);
  CHECK_REFUSES("run threads.onnx --threads 0", 2, "--threads takes a number from 1 to 256");
}

TEST(the_run_command_reports_latency_and_a_profile) {
  write_run_files(ctx);
  const char *out = CHECK_RUN("run run.onnx --repeat 3", "Latency of 3 runs: min ");
  CHECK(!strstr(out, "Slowest nodes"));
  out = CHECK_RUN("run run.onnx --input-shape x=20000 --profile", "\nSlowest nodes ");
  CHECK_HAS(out, "\n  Neg ");
  CHECK_HAS(out, "%  t\n");
  CHECK(!strstr(out, "Latency"));
}

TEST(the_run_command_limits_the_iterations_of_loops) {
  write_model(ctx, "loop.onnx",
              "opset 13; const n int64[]{5}; const start float[]{1}; out y;"
              "y = Loop(n,,start) body={in i int64[]; in c bool[]; in v float[];"
              "w = Add(v,v); more = Identity(c); out more bool[]; out w float[]}");
  CHECK_RUN("run loop.onnx --max-iterations 5", "= 32\n");
  CHECK_REFUSES("run loop.onnx --max-iterations 4", 1, "iterations");
}
