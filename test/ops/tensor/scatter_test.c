/* Scatter, ScatterElements, ScatterND and TensorScatter. */
#include "test.h"

#define DATA "opset 24; const x float[2,3]{1,2,3,4,5,6};"

TEST(scatters_replace_or_reduce) {
#define SCATTERED                                                                                  \
  DATA "const i int64[1,2]{1,1}; const u float[1,2]{7,3}; y = ScatterElements(x,i,u)"
  CHECK_TEXT(computed(ctx, SCATTERED), "float[2,3]{1,2,3,7,3,6}");
  CHECK_TEXT(computed(ctx, SCATTERED " axis=1 reduction='add'"), "float[2,3]{1,12,3,4,5,6}");
  CHECK_TEXT(computed(ctx, SCATTERED " reduction='min'"), "float[2,3]{1,2,3,4,3,6}");
  CHECK_TEXT(computed(ctx, DATA "const i int64[1,1]{-1}; const u float[1,3]{2};"
                                "y = ScatterND(x,i,u) reduction='mul'"),
             "float[2,3]{1,2,3,8,10,12}");
}

TEST(tensor_scatter_wraps_only_when_circular) {
#define CACHED                                                                                     \
  DATA "const u float[2,2]{7,8}; const i int64[2]{0,2}; y = TensorScatter(x,u,i) axis=1"
  CHECK_TEXT(computed(ctx, CACHED " mode='circular'"), "float[2,3]{7,8,3,8,5,7}");
  CHECK_HAS(computed(ctx, CACHED), "does not fit the cache at index 2");
}

TEST(scatter_is_the_earlier_name_of_scatter_elements) {
  CHECK_TEXT(computed(ctx, "opset 9; const x float[1,4]{1,2,3,4}; const i int64[1,2]{3,0};"
                           "const u float[1,2]{8,9}; y = Scatter(x,i,u) axis=1"),
             "float[1,4]{9,2,3,8}");
}
