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

TEST(a_scattered_mean_counts_the_data_once) {
#define MEAN "const i int32[3]{0,0,1}; y=ScatterElements(x,i,u) reduction='mean'"
  CHECK_TEXT(computed(ctx, "opset 29; const x float[3]{1,2,3}; const u float[3]{3,5,5};" MEAN),
             "float[3]{3,3.5,3}");
  CHECK_TEXT(
      computed(ctx, "opset 29; const x int8[3]{127,-2,3}; const u int8[3]{126,127,-5};" MEAN),
      "int8[3]{126,-4,3}");
  CHECK_HAS(computed(ctx, "opset 29; const x bool[3]{1}; const u bool[3]{1};" MEAN),
            "no mean of bool");
  CHECK_HAS(computed(ctx, "opset 18; const x float[3]{1}; const u float[3]{1};" MEAN),
            "is none of");
  CHECK_TEXT(
      computed(ctx, "opset 29; const x int64[1]{4611686018427387904}; const i int32[2,0]{};"
                    "const u int64[2,1]{4611686018427387904}; y=ScatterND(x,i,u) reduction='mean'"),
      "int64[1]{4611686018427387904}");
}
