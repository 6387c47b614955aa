#include "simplifying.h"

TEST(only_a_huge_model_has_its_large_external_weights_left_alone) {
  static float zeros[2 << 20];
  for (size_t others = 0; others <= 128; others += 128) {
    onnx_model *model = with_output(
        ctx,
        "in x float[1,1024,1]; const k float[]{2}; c=Conv(x,w); d=Mul(c,k); n=Neg(w); y=Sum(d,n)");
    REQUIRE(model);
    for (size_t i = 0; i <= others; i++) {
      char name[16];
      (void)snprintf(name, sizeof name, i ? "w%d" : "w", (int)i);
      onnx_tensor *weight =
          onnx_borrow_tensor(ctx, name, ONNX_FLOAT, ONNX_INTS(2048, 1024, 1), zeros, sizeof zeros);
      REQUIRE(weight);
      weight->external_bytes = weight->raw_data;
      weight->raw_data = onnx_text(NULL);
      weight->data_location = ONNX_EXTERNAL;
      onnx_add_initializer(ctx, model->graph, weight);
    }
    CHECK_OK(
        onnx_simplify(ctx, model,
                      &(onnx_simplify_options){
                          .passes = {.names = ONNX_NAMES("fold_constants", "fuse_scale_into_conv")},
                          .max_growth = sizeof zeros},
                      NULL));
    CHECK_INT(model->graph->node.count, others ? 4 : 2);
  }
}
