/* The type constraints of the full check. */
#include "test.h"

TEST(the_full_check_names_the_node_its_inputs_and_the_rule) {
  CHECK_TEXT(inferred(ctx, "in x float[2,3]; in z float[4]; y=Add(x,z)"),
             "Add 'y' (float[2,3], float[4]): sizes 3 and 4 do not broadcast");
  CHECK_HAS(inferred(ctx, "opset 13; in x int32[2]; y=Relu(x)"),
            "at opset 13, input 0 cannot be int32[2]");
  CHECK_TEXT(inferred(ctx, "opset 14; in x int32[2]; y=Relu(x)"), "int32[2]");
  CHECK_HAS(inferred(ctx, "in x float[2]; in z double[2]; y=Add(x,z)"), "input 1 must be float");
}
