/* Builds the Gemm example, optimizes it with two passes and encodes it, to the host's bytes. */
#include "board.h"
#include "onnx.h"

#include <string.h>

extern const unsigned char test_data_output[];
extern const size_t test_size_output;

int firmware(void) {
  static char memory[8192];
  onnx_context *ctx = onnx_create(&(onnx_options){.buffer = memory, .buffer_size = sizeof memory});
  onnx_graph *graph = onnx_make_graph(ctx, "test-model", ONNX_NONE, ONNX_NONE, ONNX_NONE);
  onnx_add_input(ctx, graph, onnx_make_tensor_value_info(ctx, "X1", ONNX_FLOAT, ONNX_INTS(5, 5)));
  onnx_add_input(ctx, graph, onnx_make_tensor_value_info(ctx, "X2", ONNX_FLOAT, ONNX_INTS(5, 5)));
  onnx_add_output(ctx, graph, onnx_make_tensor_value_info(ctx, "Y", ONNX_FLOAT, ONNX_INTS(5, 5)));
  onnx_node *node = onnx_make_node(ctx, "Transpose", ONNX_NAMES("X1"), ONNX_NAMES("transpose_out"));
  onnx_set_ints(ctx, node, "perm", ONNX_INTS(1, 0));
  onnx_add_node(ctx, graph, node);
  node = onnx_make_node(ctx, "Gemm", ONNX_NAMES("transpose_out", "X2"), ONNX_NAMES("Y"));
  onnx_set_int(ctx, node, "transA", 1);
  onnx_add_node(ctx, graph, node);
  onnx_model *model = onnx_make_model(ctx, graph, 11);
  onnx_set_producer(ctx, model, "onnx_example", NULL);

  const onnx_pass *passes[] = {onnx_pass_fuse_transpose_into_gemm(),
                               onnx_pass_eliminate_nop_dropout()};
  onnx_string bytes;
  if (onnx_run_passes(ctx, model, passes, 2, NULL) || onnx_encode(ctx, ONNX_MODEL(model), &bytes))
    return complain(onnx_message(ctx));
  report("ram", onnx_peak_memory(ctx));
  return bytes.size != test_size_output || memcmp(bytes.data, test_data_output, bytes.size) != 0
             ? complain("the bytes differ")
             : 0;
}
