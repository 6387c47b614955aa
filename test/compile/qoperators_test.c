/* Operator forms as QDQ. Each rewritten model is run in a session, on constants. */
#include "../../extras/compile/compiler.h"
#include "onnx_session.h"
#include "test.h"

static onnx_model *expanded(onnx_context *ctx, int opset, const char *statements) {
  char text[1000];
  snprintf(text, sizeof text,
           "opset %d; import com.microsoft 1; const one float[]{1}; const half float[]{0.5};"
           "const z int8[]{0}; const ten int8[]{10}; %s; out y",
           opset, statements);
  onnx_model *model = parse_model(ctx, text);
  size_t mark = onnx_begin(ctx);
  onnxi_expand_quantized_operators(ctx, model);
  CHECK_OK(onnx_end(ctx, mark));
  return model;
}

/* Gives y, or the message of a failure. */
static const char *result_of(onnx_context *ctx, int opset, const char *statements) {
  static onnx_status status;
  const onnx_model *model = expanded(ctx, opset, statements);
  CHECK(!strstr(describe(ctx, model->graph), "QLinear"));
  const char *result = status.message;
  const onnx_array *y;
  onnx_session *session = onnx_session_create(model, NULL, &status);
  if (session && !onnx_session_run(session, NULL, 0, ONNX_NAMES("y"), &y, &status))
    result = describe_tensor(ctx, onnx_tensor_from_array(ctx, NULL, y));
  onnx_session_close(session);
  return result;
}

TEST(compile_keeps_an_operators_name_and_takes_fresh_ones_around_it) {
  onnx_model *model =
      expanded(ctx, 13, "in y_1 int8[2]; y = com.microsoft.QLinearSigmoid(y_1,one,z,half,z)");
  CHECK_TEXT(
      describe(ctx, model->graph),
      "y_2=DequantizeLinear(y_1,{1},{0}); y_3=Sigmoid(y_2); y=QuantizeLinear(y_3,{0.5},{0})");
  CHECK_SAME(model->graph->node.data[1]->name, onnx_text("y"));
}

TEST(compile_scales_the_bias_of_a_quantized_product) {
  const char *conv = "const x int8[1,1,2]{12,14}; const w int8[2,1,1]{1,2}; const b int32[2]{2,-4};"
                     "const s float[2]{1,2}; const v int8[2]{0};"
                     "y = QLinearConv(x,half,ten,w,s,v,one,z,b)";
  CHECK_TEXT(result_of(ctx, 10, conv), "int8[1,2,2]{2,3,0,4}");
  const char *gemm = "const x int8[1,2]{2,4}; const w int8[2,2]{1,0,1,1}; const b int32[2]{2,-4};"
                     "const s float[2]{1,2};"
                     "y = com.microsoft.QGemm(x,half,z,w,s,,b) transB=1 alpha=3.0";
  CHECK_TEXT(result_of(ctx, 13, gemm), "float[1,2]{6,6}");
  const char *transposed = "const x int8[1,1,1]{2}; const w int8[1,2,1]{1,2}; const b int32[2]{2};"
                           "const s float[2]{1,2};"
                           "y = com.microsoft.QLinearConvTranspose(x,half,z,w,s,,one,z,b)";
  CHECK_TEXT(result_of(ctx, 13, transposed), "int8[1,2,1]{2,6}");
}

TEST(compile_takes_scales_for_the_rows_and_columns_of_a_quantized_matmul) {
  const char *text = "const x int8[2,1]{2}; const w int8[1,3]{1}; const r float[2]{1,2};"
                     "const c float[3]{1,2,3}; const u int8[2]{0}; const v int8[3]{0};"
                     "y = QLinearMatMul(x,r,u,w,c,v,one,z)";
  CHECK_TEXT(result_of(ctx, 13, text), "int8[2,3]{2,4,6,4,8,12}");
}

TEST(compile_keeps_the_type_where_zero_points_are_left_out) {
  CHECK_TEXT(
      result_of(ctx, 15, "const x int8[2]{-4,4}; y = com.microsoft.QLinearAdd(x,one,,x,half,,one)"),
      "int8[2]{-6,6}");
  CHECK_TEXT(result_of(ctx, 15,
                       "const x int8[2]{6,14};"
                       "y = com.microsoft.QLinearLeakyRelu(x,one,ten,one) alpha=0.5"),
             "int8[2]{-2,4}");
}

TEST(compile_rewrites_quantized_concat_where_and_mean) {
  CHECK_TEXT(
      result_of(ctx, 13,
                "const x int8[1]{4};"
                "y = com.microsoft.QLinearConcat(one,ten,x,one,z,x,half,z,x,one,ten) axis=0"),
      "int8[3]{14,12,4}");
  CHECK_TEXT(result_of(ctx, 13,
                       "const c bool[2]{1,0}; const x int8[2]{4};"
                       "y = com.microsoft.QLinearWhere(c,x,one,z,x,half,z,one,ten)"),
             "int8[2]{14,12}");
  const char *mean = "const x int8[2,2]{1,3,5,7};"
                     "y = com.microsoft.QLinearReduceMean(x,one,z,half,z) axes=[1] keepdims=0";
  CHECK_TEXT(result_of(ctx, 13, mean), "int8[2]{4,12}");
  CHECK_TEXT(result_of(ctx, 18, mean), "int8[2]{4,12}");
}

TEST(compile_rewrites_quantized_pools_with_their_channels_last) {
  CHECK_TEXT(result_of(ctx, 13,
                       "const x int8[1,2,1,2]{1,10,3,30};"
                       "y = com.microsoft.QLinearGlobalAveragePool(x,one,z,one,z) channels_last=1"),
             "int8[1,1,1,2]{2,20}");
  CHECK_TEXT(result_of(ctx, 13,
                       "const x int8[1,3,1,2]{1,10,3,30,5,50};"
                       "y = com.microsoft.QLinearAveragePool(x,one,z,one,z) channels_last=1"
                       " kernel_shape=[2,1]"),
             "int8[1,2,1,2]{2,20,4,40}");
}

TEST(compile_divides_a_quantized_average_by_its_whole_kernel) {
  CHECK_TEXT(result_of(ctx, 13,
                       "const x int8[1,1,3]{8};"
                       "y = com.microsoft.QLinearAveragePool(x,one,z,one,z) kernel_shape=[2]"
                       " strides=[2] ceil_mode=1 count_include_pad=1"),
             "int8[1,1,2]{8,4}");
}

TEST(compile_follows_the_opset_attribute_of_a_quantized_softmax) {
#define SOFTMAX                                                                                    \
  "const x int8[1,2,2]{0}; const s float[]{0.125};"                                                \
  "y = com.microsoft.QLinearSoftmax(x,one,z,s,z) axis=1"
  CHECK_TEXT(result_of(ctx, 13, SOFTMAX " opset=13"), "int8[1,2,2]{4,4,4,4}");
  CHECK_TEXT(result_of(ctx, 13, SOFTMAX " opset=11"), "int8[1,2,2]{2,2,2,2}");
  CHECK_TEXT(result_of(ctx, 11, SOFTMAX " opset=11"), "int8[1,2,2]{2,2,2,2}");
}

TEST(compile_moves_onnxruntimes_quantize_and_dequantize_to_the_standard_domain) {
  CHECK_TEXT(result_of(ctx, 13,
                       "const x float[1]{2}; q = com.microsoft.QuantizeLinear(x,half,ten);"
                       "y = com.microsoft.DequantizeLinear(q,one)"),
             "float[1]{14}");
}

TEST(compile_leaves_a_quantized_operator_that_it_does_not_understand) {
  const char *const nodes[] = {
      "y = com.microsoft.QLinearSigmoid(z,one,z,one,z) alpha=1.0",
      "y = com.microsoft.QLinearLeakyRelu(z,one,z,one,z) alpha=1",
      "y = com.microsoft.QLinearSigmoid(z,one,z)",
      "y = com.microsoft.QLinearSigmoid(z,one,z,one,z,z)",
      "y = com.microsoft.QLinearConcat(one,z,z,one,z,z) axis=0",
      "y = com.microsoft.QLinearSoftmax(z,one,z,one,z)",
      "y = com.microsoft.QLinearAveragePool(z,one,z,one,z) channels_last=1",
      "y = QLinearAdd(z,one,z,z,one,z,one,z)",
  };
  for (size_t i = 0; i < COUNT(nodes); i++)
    CHECK_INT(expanded(ctx, 13, nodes[i])->graph->node.count, 1);
}
