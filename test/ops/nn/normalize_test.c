/* Normalizations. */
#include "test.h"

TEST(batch_normalization_infers_and_trains) {
  CHECK_TEXT(
      inferred(ctx,
               "opset 15; in x float[N,?,H]; in p float[8]; y = BatchNormalization(x,p,p,p,p)"),
      "float[N,8,H]");
  CHECK_HAS(
      inferred(ctx,
               "opset 15; in x float[N,4,H]; in p float[8]; y = BatchNormalization(x,p,p,p,p)"),
      "are 4 and 8");
  CHECK_TEXT(computed(ctx, "opset 15; const x float[2,2]{1,2,3,6}; const s float[2]{2,4}; const b "
                           "float[2]{10,20}; const m float[2]{1,2}; const v float[2]{4,16}; y = "
                           "BatchNormalization(x,s,b,m,v) epsilon=0.0"),
             "float[2,2]{10,20,12,24}");
  CHECK_TEXT(computed(ctx, "opset 15; const x float[2,2]{1,2,3,6}; const s float[2]{2,4}; const b "
                           "float[2]{10,20}; const m float[2]{1,2}; const v float[2]{4,16}; y,p,q "
                           "= BatchNormalization(x,s,b,m,v) epsilon=0.0 training_mode=1"),
             "float[2,2]{8,16,12,24}");
  CHECK_TEXT(computed(ctx, "opset 15; const x float[2,2]{1,2,3,6}; const s float[2]{2,4}; const b "
                           "float[2]{10,20}; const m float[2]{1,2}; const v float[2]{4,16}; z,p,y "
                           "= BatchNormalization(x,s,b,m,v) momentum=0.5 training_mode=1"),
             "float[2]{2.5,10}");
}

TEST(layer_normalization_broadcasts_its_parameters) {
  CHECK_TEXT(
      inferred(ctx,
               "opset 17; in x float16[N,S,8]; in s float16[8]; z,y = LayerNormalization(x,s)"),
      "float[N,S,1]");
  CHECK_HAS(inferred(ctx, "opset 17; in x float[N,8]; in s float[4]; y = LayerNormalization(x,s)"),
            "are 8 and 4");
  CHECK_TEXT(computed(ctx, "opset 17; const x float[2,2]{1,2,3,6}; const s float[2]{2,4}; const b "
                           "float[2]{10,20}; y = LayerNormalization(x,s,b) epsilon=0.0"),
             "float[2,2]{8,24,8,24}");
  CHECK_TEXT(computed(ctx, "opset 17; const x float[2,2]{10001,10003}; const s float[2,1]{2,4}; y "
                           "= LayerNormalization(x,s) epsilon=0.0"),
             "float[2,2]{-2,2,-4,4}");
  CHECK_TEXT(computed(ctx, "opset 23; const x double[2]{2,-2}; const s double[2]{3,5}; y = "
                           "RMSNormalization(x,s) epsilon=0.0"),
             "double[2]{3,-5}");
}

TEST(group_normalization_scales_groups_or_channels) {
  CHECK_TEXT(computed(ctx, "opset 21; const x float[1,2,2]{1,3,1,3}; const s float[2]{2,4}; const "
                           "b float[2]{0}; y = GroupNormalization(x,s,b) num_groups=1 epsilon=0.0"),
             "float[1,2,2]{-2,2,-4,4}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[1,2,2]{1,3,1,3}; const s float[2]{2,4}; const "
                           "b float[2]{0}; y = InstanceNormalization(x,s,b) epsilon=0.0"),
             "float[1,2,2]{-2,2,-4,4}");
  CHECK_HAS(computed(ctx, "opset 18; const x float[1,2,2]{1,3,1,3}; const s float[2]{2,4}; const b "
                          "float[2]{0}; y = GroupNormalization(x,s,b) num_groups=1"),
            "are 1 and 2");
  CHECK_HAS(computed(ctx, "opset 21; const x float[1,2,2]{1,3,1,3}; const s float[2]{2,4}; const b "
                          "float[2]{0}; y = GroupNormalization(x,s,b) num_groups=3"),
            "must divide");
}

TEST(normalizations_without_parameters) {
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2,2]{1,-3,0,0}; y = LpNormalization(x) p=1"),
             "float[2,2]{0.25,-0.75,0,0}");
  CHECK_HAS(inferred(ctx, "opset 13; in x float[2]; y = LpNormalization(x) p=3"), "must be 1 or 2");
  CHECK_TEXT(
      computed(ctx, "opset 13; const x float[2]{1,5}; y = MeanVarianceNormalization(x) axes=[0]"),
      "float[2]{-1,1}");
  CHECK_TEXT(
      computed(ctx,
               "opset 13; const x float[1,2,1]{2}; y = LRN(x) size=2 alpha=2.0 beta=1.0 bias=0.0"),
      "float[1,2,1]{0.25,0.5}");
  CHECK_HAS(inferred(ctx, "opset 13; in x float[1,2,1]; y = LRN(x) size=0"),
            "size must be positive");
}

TEST(layer_norm_before_opset_17_has_the_type_of_its_scale) {
  CHECK_TEXT(computed(ctx, "opset 12; const x float16[2]{1,3}; const s float[2]{1,2}; "
                           "y = LayerNormalization(x,s) epsilon=0.0"),
             "float[2]{-1,2}");
}

#define TWO_CHANNELS "const x float[1,2,1,2]{0,4,10,14}; y = MeanVarianceNormalization(x) "

TEST(mean_variance_attributes_follow_the_opset) {
  CHECK_TEXT(computed(ctx, "opset 29; " TWO_CHANNELS "epsilon=2.0"),
             "float[1,2,1,2]{-0.5,0.5,-0.5,0.5}");
  CHECK_TEXT(computed(ctx, "opset 8; " TWO_CHANNELS), "float[1,2,1,2]{-1,1,-1,1}");
  CHECK_TEXT(computed(ctx, "opset 8; " TWO_CHANNELS "across_channels=1 normalize_variance=0"),
             "float[1,2,1,2]{-7,-3,3,7}");
}
