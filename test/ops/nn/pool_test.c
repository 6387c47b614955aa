/* Pools: their shapes, their values by lines and by windows, and what they refuse. */
#include "test.h"

#define NINE "const x float[1,1,3,3]{1,2,3,4,5,6,7,8,9}; "

TEST(pools_keep_symbols_and_ranks) {
  CHECK_TEXT(inferred(ctx, "in x float[N,3,H,8]; y = MaxPool(x) kernel_shape=[3,2] strides=[1,2] "
                           "pads=[1,0,1,0]"),
             "float[N,3,H,4]");
  CHECK_TEXT(inferred(ctx, "in x float[N,C,H,W]; y = GlobalAveragePool(x)"), "float[N,C,1,1]");
  CHECK_TEXT(inferred(ctx, "in x float; v,y = MaxPool(x) kernel_shape=[2]"), "int64[?,?,?]");
}

TEST(max_pool_ignores_pads_and_gives_indices) {
  CHECK_TEXT(computed(ctx, "const x float[1,1,5]{-1,-5,-3,-4,-2}; y = MaxPool(x) kernel_shape=[2] "
                           "pads=[1,1]"),
             "float[1,1,6]{-1,-1,-3,-3,-2,-2}");
  CHECK_TEXT(computed(ctx, NINE "v,y = MaxPool(x) kernel_shape=[2,2]"), "int64[1,1,2,2]{4,5,7,8}");
  CHECK_TEXT(computed(ctx, NINE "v,y = MaxPool(x) kernel_shape=[2,2] storage_order=1"),
             "int64[1,1,2,2]{4,7,5,8}");
}

TEST(max_pool_of_pads_alone_is_the_least_value) {
  CHECK_TEXT(computed(ctx, "const x int8[1,1,1]{-7}; y = MaxPool(x) kernel_shape=[1] pads=[1,0]"),
             "int8[1,1,2]{-128,-7}");
}

TEST(average_pool_counts_pads_but_not_what_ceil_mode_adds) {
  CHECK_TEXT(computed(ctx, "const x float[1,1,4]{3,6,9,12}; y = AveragePool(x) kernel_shape=[3] "
                           "strides=[2] pads=[1,1] ceil_mode=1 count_include_pad=1"),
             "float[1,1,3]{3,9,6}");
}

TEST(global_pools_and_norms_reduce_each_plane) {
  CHECK_TEXT(computed(ctx, NINE "y = GlobalAveragePool(x)"), "float[1,1,1,1]{5}");
  CHECK_TEXT(computed(ctx, NINE "y = GlobalMaxPool(x)"), "float[1,1,1,1]{9}");
  CHECK_TEXT(computed(ctx, NINE "y = GlobalLpPool(x) p=1"), "float[1,1,1,1]{45}");
  CHECK_TEXT(computed(ctx, "const x double[1,1,3]{-3,4,0}; y = LpPool(x) kernel_shape=[2]"),
             "double[1,1,2]{5,4}");
}

TEST(pools_take_no_time_over_vast_pads) {
  CHECK_TEXT(computed(ctx, NINE "y = AveragePool(x) kernel_shape=[1000000000,1000000000] "
                                "pads=[999999997,999999997,0,0]"),
             "float[1,1,1,1]{5}");
}

TEST(pools_refuse_bad_windows) {
  CHECK_HAS(computed(ctx, NINE "y = MaxPool(x)"), "kernel_shape");
  CHECK_HAS(computed(ctx, NINE "y = MaxPool(x) kernel_shape=[5,5]"), "larger than the padded");
  CHECK_HAS(computed(ctx, NINE "y = MaxPool(x) kernel_shape=[1,1] strides=[0,1]"), "out of range");
  CHECK_HAS(computed(ctx, NINE "y = GlobalLpPool(x) p=0"), "p must be positive");
}

TEST(a_clipped_mean_counts_the_excess_only_in_early_opsets) {
#define CLIPPED                                                                                    \
  "const x float[1,1,1]{1}; y=AveragePool(x) kernel_shape=[2] strides=[2] count_include_pad=1"
  CHECK_TEXT(computed(ctx, "opset 18;" CLIPPED), "float[1,1,1]{0.5}");
  CHECK_TEXT(computed(ctx, "opset 19;" CLIPPED), "float[1,1,1]{1}");
}
