/* Recording the call of a kernel as a layer. */
#include "../../extras/compile/kernel_text.h"
#include "test.h"

static onnxi_compiler compiler_at_a_node(onnx_context *ctx) {
  return (onnxi_compiler){.ctx = ctx,
                          .name = "model",
                          .node = onnx_make_node(ctx, "Op", ONNX_NAMES("x"), ONNX_NAMES("y"))};
}

TEST(a_compiled_call_keeps_its_parameters_and_uses_its_buffers) {
  size_t mark = onnx_begin(ctx);
  onnxi_compiler compiler = compiler_at_a_node(ctx);
  onnxi_quantization params = {0.5f, 3, 1};
  const float *x = onnxi_flash_array(&compiler, "values", ONNX_FLOAT, 4);
  uint8_t *y = onnxi_layer_workspace(&compiler, 4);
  const onnxi_layer *layer = onnxi_emit_quantize_floats(&compiler, &params, x + 1, y, 3);
  REQUIRE(layer);
  CHECK_INT(layer->buffers.count, 2);
  params.zero_point = 99;
  const char *source = onnxi_write_source(&compiler).data;
  CHECK_HAS(source, "/* zero_point */ 3,");
  CHECK_HAS(source, "onnxi_quantize_floats(&layer0_y_params, layer0_y_values + 1, memory, 3);");
  CHECK_OK(onnx_end(ctx, mark));
}

TEST(a_compiled_call_with_an_address_in_no_buffer_fails) {
  size_t mark = onnx_begin(ctx);
  onnxi_compiler compiler = compiler_at_a_node(ctx);
  const onnxi_quantization params = {0.5f, 3, 1};
  const float x = 1;
  CHECK(!onnxi_emit_quantize_floats(&compiler, &params, &x, NULL, 1));
  CHECK_FAILS(onnx_end(ctx, mark), ONNX_ERROR_ARGUMENT,
              "'x' of onnxi_quantize_floats points into no buffer");
}
