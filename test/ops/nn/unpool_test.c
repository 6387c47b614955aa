/* MaxUnpool and Col2Im. */
#include "test.h"

#define UNPOOL "y = MaxUnpool(x,i,s) kernel_shape=[2,2] strides=[2,2]"

TEST(max_unpool_restores_the_shape) {
  CHECK_TEXT(inferred(ctx, "in x float[N,C,3]; in i int64; y = MaxUnpool(x,i) kernel_shape=[3] "
                           "strides=[2]"),
             "float[N,C,7]");
}

TEST(max_unpool_reads_indices_in_the_shape_that_they_fit) {
  CHECK_TEXT(computed(ctx, "const x float[1,1,1,1]{7}; const i int64[1,1,1,1]{3}; "
                           "const s int64[4]{1,1,2,3}; " UNPOOL),
             "float[1,1,2,3]{0,0,0,7,0,0}");
  CHECK_TEXT(computed(ctx, "const x float[1,2,1,1]{7,8}; const i int64[1,2,1,1]{3,4}; "
                           "const s int64[4]{1,2,2,3}; " UNPOOL),
             "float[1,2,2,3]{0,0,0,0,7,0,8,0,0,0,0,0}");
  CHECK_HAS(computed(ctx, "const x float[1,1,1,1]{7}; const i int64[1,1,1,1]{6}; "
                          "const s int64[4]{1,1,2,3}; " UNPOOL),
            "index 6 is out of range");
}

TEST(col2im_adds_blocks_that_overlap) {
  CHECK_TEXT(computed(ctx, "opset 18; const x int64[1,2,2]{1,2,3,4}; const s int64[1]{3}; "
                           "const b int64[1]{2}; y = Col2Im(x,s,b)"),
             "int64[1,1,3]{1,5,4}");
  CHECK_TEXT(inferred(ctx, "opset 18; in x float[N,12,L]; const s int64[2]{5,6}; "
                           "const b int64[2]{2,2}; y = Col2Im(x,s,b)"),
             "float[N,3,5,6]");
  CHECK_HAS(computed(ctx, "opset 18; const x float[1,2,3]{1}; const s int64[1]{3}; "
                          "const b int64[1]{2}; y = Col2Im(x,s,b)"),
            "number of blocks");
}
