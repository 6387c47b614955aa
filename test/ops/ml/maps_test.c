/* The operators of ai.onnx.ml that read or make maps. */
#include "test.h"

#define ML(version, inputs, node) "import ai.onnx.ml " #version "; " inputs "; y = ai.onnx.ml." node
#define SCORES "const p float[1,2]{0.25,3}; const i int64[]{0}; "
#define A_MAP SCORES "s = ai.onnx.ml.ZipMap(p) classlabels_int64s=[2,0]; m = SequenceAt(s,i)"

TEST(maps_become_rows) {
  CHECK_TEXT(computed(ctx, ML(1, A_MAP, "DictVectorizer(m) int64_vocabulary=[0,1,2]")),
             "float[1,3]{3,0,0.25}");
  CHECK_TEXT(computed(ctx, ML(1, A_MAP, "CastMap(m)")), "float[1,2]{3,0.25}");
  CHECK_TEXT(
      computed(ctx, ML(1, A_MAP, "CastMap(m) cast_to='TO_INT64' map_form='SPARSE' max_map=4")),
      "int64[1,4]{3,0,0,0}");
  CHECK_HAS(computed(ctx, ML(1, A_MAP, "DictVectorizer(m) string_vocabulary=['a']")),
            "keys must be string");
  CHECK_HAS(computed(ctx, ML(1, "const x float[1]{1}", "CastMap(x)")), "must be a map");
}
