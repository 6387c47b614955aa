/* Sliding windows, seen through MaxPool. */
#include "test.h"

#define POOL "const x float[1,1,4]{1,2,3,4}; y=MaxPool(x) "

TEST(auto_pad_chooses_the_side_of_an_odd_pad) {
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[2] auto_pad='SAME_UPPER'"), "float[1,1,4]{2,3,4,4}");
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[2] auto_pad='SAME_LOWER'"), "float[1,1,4]{1,2,3,4}");
  CHECK_HAS(computed(ctx, POOL "kernel_shape=[2] auto_pad='SAME'"), "'SAME' is none of");
}

TEST(ceil_mode_adds_no_window_that_starts_in_the_padding) {
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[3] strides=[2] ceil_mode=1"), "float[1,1,2]{3,4}");
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[2] strides=[2] pads=[0,1] ceil_mode=1"),
             "float[1,1,2]{2,4}");
}

TEST(a_window_refuses_attributes_that_do_not_fit) {
  CHECK_HAS(computed(ctx, POOL "kernel_shape=[5]"), "larger than the padded input");
  CHECK_HAS(computed(ctx, POOL "kernel_shape=[2] pads=[1]"), "pads must have 2 values");
  CHECK_HAS(computed(ctx, POOL "kernel_shape=[2] strides=[1073741824]"), "out of range");
}
