#include "simplifying.h"

TEST(layer_normalization_is_rebuilt) {
  const char *pass = "fuse_layer_normalization";
  BECOMES(X STANDARDIZED("1") "s=Mul(g,n); y=Add(s,g)",
          "y=LayerNormalization(x,{2,2,2},{2,2,2}) axis=-1 epsilon=0.5");
  BECOMES(X STANDARDIZED("-1") "s=Add(g,n); y=Mul(s,g)",
          "s=LayerNormalization(x,{1,1,1},{2,2,2}) axis=-1 epsilon=0.5; y=Mul(s,{2,2,2})");
  STAYS(X STANDARDIZED("0") "y=Neg(n)");
  STAYS("opset 16; " X STANDARDIZED("1") "y=Neg(n)");
  STAYS("in x float[2,N]; " STANDARDIZED("1") "y=Neg(n)");
  STAYS(X "const g float[3]{1,1,2}; n=LayerNormalization(x,g); y=Mul(n,g)");
}

TEST(a_scale_of_ones_is_known_wherever_its_bytes_lie) {
  for (size_t offset = 0; offset < 4; offset++) {
    onnx_model *model = with_output(
        ctx, X "const o float[3]{1}; const g float[3]{2}; n=LayerNormalization(x,o); y=Mul(n,g)");
    onnx_string *raw = &model->graph->initializer.data[0]->raw_data;
    raw->data = memcpy((char *)onnx_alloc(ctx, 16, 1) + offset, raw->data, raw->size);
    CHECK_OK(onnx_simplify(ctx, model, NULL, NULL));
    CHECK_TEXT(describe(ctx, model->graph), "y=LayerNormalization(x,{2,2,2})");
  }
}
