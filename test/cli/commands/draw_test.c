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

TEST(the_draw_command_cuts_long_names_of_sizes_and_keeps_them_apart) {
  char text[400];
  snprintf(
      text, sizeof text,
      "opset 13; in a float[n%060d]; in b float[n%060d]; c = Add(a,a); d = Add(a,b); out c; out d",
      1, 2);
  write_model(ctx, "draw.onnx", text);
  const char *out =
      CHECK_RUN("draw draw.onnx", "\" float[n00000000000000000000000000000000000000...\"");
  CHECK_HAS(out, "n2 -> n6 [label=\" float[unk__");
}
