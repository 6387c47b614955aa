#include "simplifying.h"

TEST(the_interface_is_renamed_and_other_values_make_way) {
  const char *pass = "rename_input_output";
  BECOMES(X "in w float[]; const w float[]{1}; input_0=Add(x,w); input_0_1=Abs(input_0); "
            "y=If(w) g={s=Neg(x); out s}",
          "input_0_2=Add(input_0,{1}); input_0_1=Abs(input_0_2); "
          "output_0=If({1}) g={s=Neg(input_0)}");
  onnx_model *model = with_output(ctx, X NEG);
  onnx_edit_rare(ctx, model->graph)->unknown = BYTES("\x72\x03\x0a\x01y");
  CHECK_FAILS(
      onnx_simplify(ctx, model, &(onnx_simplify_options){.passes = {.names = &pass, 1}}, NULL),
      ONNX_ERROR_UNSUPPORTED, "cannot rename");
}

TEST(nodes_get_names_of_their_own) {
  const char *pass = "set_unique_name_for_nodes", *expected[] = {"Neg_1", "Neg_0", "Abs_2"};
  onnx_model *model = with_output(ctx, X "a=Neg(x); b=Neg(a); y=Abs(b)");
  for (size_t i = 1; i < 3; i++) onnx_set_name(ctx, model->graph->node.data[i], "Neg_0");
  CHECK_OK(
      onnx_simplify(ctx, model, &(onnx_simplify_options){.passes = {.names = &pass, 1}}, NULL));
  for (size_t i = 0; i < 3; i++)
    CHECK_SAME(model->graph->node.data[i]->name, onnx_text(expected[i]));
}
