/* Sizes with symbols. */
#include "onnx_ops.h"
#include "test.h"

#define DIMS                                                                                       \
  "const i0 int64[1]{0}; const i1 int64[1]{1}; const m int64[1]{-1}; s=Shape(x); b=Gather(s,i0); " \
  "q=Gather(s,i1);"

TEST(symbols_flow_through_shapes_and_cancel) {
  CHECK_TEXT(inferred(ctx, "in x float[batch,seq,384]; const h int64[2]{12,32};" DIMS
                           "t=Concat(b,q,h) axis=0; y=Reshape(x,t)"),
             "float[batch,seq,12,32]");
  CHECK_TEXT(inferred(ctx, "in x float[batch,seq,6]; f=Flatten(x) axis=2; y=Identity(f)"),
             "float[batch*seq,6]");
  CHECK_TEXT(inferred(ctx, "in x float[batch,seq,6]; f=Flatten(x) axis=2;" DIMS
                           "t=Concat(b,q,m) axis=0; y=Reshape(f,t)"),
             "float[batch,seq,6]");
  CHECK_TEXT(inferred(ctx, "in x float[a,n]; in p float[a,past]; c=Concat(x,p) axis=1;" DIMS
                           "t=Concat(m,b) axis=0; y=Reshape(c,t)"),
             "float[past+n,a]");
  CHECK_TEXT(inferred(ctx, "in x float[1,1,H]; a=MaxPool(x) kernel_shape=[2] strides=[2]; "
                           "y=MaxPool(a) kernel_shape=[2] strides=[2]"),
             "float[1,1,max(floor((H)/4),1)]");
}

TEST(multiples_of_a_divisor_come_out_of_the_floor) {
  CHECK_TEXT(inferred(ctx, "in x float[1,1,n]; c=Concat(x,x,x,x,x) axis=2; "
                           "y=MaxPool(c) kernel_shape=[1] strides=[2] pads=[1,1]"),
             "float[1,1,floor((n+1)/2)+2*n+1]");
}

TEST(two_names_that_broadcast_give_one_size_in_either_order) {
  CHECK_TEXT(inferred(ctx, "in p float[a]; in q float[b]; r=Add(p,q); s=Add(q,p); t=Add(r,p);"
                           "y=Concat(s,t) axis=0"),
             "float[2*broadcast(a,b)]");
}
