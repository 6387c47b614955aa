/* onnxc draw. */
#include "command.h"

TEST(the_draw_command_shows_attributes_weights_and_subgraphs) {
  write_sample_model(ctx, "draw.onnx");
  const char *out = CHECK_RUN("draw draw.onnx", "Gemm\\nalpha = 0.5\\nw: float[20");
  CHECK(strstr(out, "digraph") == out);
  CHECK_HAS(out, "subgraph cluster_");
  CHECK(!strchr(out, '\x1b'));
}

TEST(the_draw_command_colours_a_node_by_its_kind) {
  write_model(ctx, "draw.onnx",
              "opset 17; in x; in s; a = MatMul(x,x); b = Tanh(a); c = GlobalAveragePool(b);"
              "d = Neg(c); e = SequenceMap(s) body={in i; o = Neg(i); out o}");
  const char *out = CHECK_RUN("draw draw.onnx", "n1 [fillcolor=\"#cfe2f8\"");
  CHECK_HAS(out, "n2 [fillcolor=\"#fbe3c9\"");
  CHECK_HAS(out, "n3 [fillcolor=\"#d8efd3\"");
  CHECK_HAS(out, "n4 [fillcolor=\"white\"");
  CHECK_HAS(out, "n5 [fillcolor=\"#ebdcf3\"");
}
