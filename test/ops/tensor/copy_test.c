/* Nodes that move elements, made at random. Most of them are wrong. */
#include "test.h"

static const char *any_of(const char *const *choices, size_t count) {
  return choices[random_below((uint32_t)count)];
}

static const char *any_number(void) {
  static const char *const usual[] = {"0", "0", "1", "1", "1", "2", "2", "3", "-1", "-1", "-2"};
  static const char *const extreme[] = {"-4", "5", "-9223372036854774784", "9223372036854774784"};
  return random_below(8) ? any_of(usual, COUNT(usual)) : any_of(extreme, COUNT(extreme));
}

#define APPEND(...) snprintf(text + strlen(text), capacity - strlen(text), __VA_ARGS__)

static void write_any_node(char *text, size_t capacity) {
  static const struct {
    const char *op_type, *inputs, *attribute;
  } nodes[] = {{"CenterCropPad", "a,b", "axes=[%s]"},
               {"Compress", "a,m", "axis=%s"},
               {"Concat", "a,b,c", "axis=%s"},
               {"ConstantOfShape", "b", ""},
               {"DepthToSpace", "a", "blocksize=%s"},
               {"Expand", "a,b", ""},
               {"EyeLike", "a", "k=%s"},
               {"Flatten", "a", "axis=%s"},
               {"Gather", "a,b", "axis=%s"},
               {"GatherElements", "a,b", "axis=%s"},
               {"GatherND", "a,b", "batch_dims=%s"},
               {"NonZero", "a", ""},
               {"OneHot", "a,b,c", "axis=%s"},
               {"Pad", "a,b", ""},
               {"Pad", "a,b,,c", "mode='reflect'"},
               {"Range", "a,b,c", ""},
               {"Reshape", "a,b", "allowzero=%s"},
               {"ReverseSequence", "a,b", ""},
               {"ScatterElements", "a,b,c", "axis=%s reduction='mul'"},
               {"ScatterND", "a,b,c", ""},
               {"Shape", "a", "start=%s"},
               {"Slice", "a,b,c", ""},
               {"Slice", "a,b,c,,d", ""},
               {"SpaceToDepth", "a", "blocksize=%s"},
               {"Split", "a,b", "axis=%s"},
               {"Squeeze", "a,b", ""},
               {"TensorScatter", "a,b,c", "axis=%s mode='circular'"},
               {"Tile", "a,b", ""},
               {"Transpose", "a", "perm=[%s,0]"},
               {"Trilu", "a,b", "upper=%s"},
               {"Unsqueeze", "a,b", ""}};
  static const char *const shapes[] = {"",    "",    "1",   "1",   "2",     "2",      "0",
                                       "4",   "2,1", "2,2", "2,2", "0,2",   "2,0",    "1,3",
                                       "3,2", "2",   "1",   "2,2", "2,1,2", "1,4,2,2"};
  const uint32_t node = random_below(COUNT(nodes));
  snprintf(text, capacity, "opset 24; const m bool[%u]{1,0};", (unsigned)(2 + random_below(3)));
  for (const char *name = "abcd"; *name; name++) {
    const char *shape = any_of(shapes, COUNT(shapes));
    APPEND("const %c int64[%s]", *name, shape);
    for (int i = 0; i < 3 && !strchr(shape, '0'); i++) APPEND("%s%s", i ? "," : "{", any_number());
    APPEND("%s;", strchr(shape, '0') ? "" : "}");
  }
  APPEND("%s = %s(%s) ", strcmp(nodes[node].op_type, "Split") ? "y" : "z,y", nodes[node].op_type,
         nodes[node].inputs);
  APPEND(nodes[node].attribute, any_number());
}

TEST(a_random_move_is_refused_or_has_its_inferred_shape) {
  int ran = 0, refused = 0;
  for (int round = 0; round < 4000; round++) {
    char text[700], shape[sizeof(onnx_status)];
    write_any_node(text, sizeof text);
    snprintf(shape, sizeof shape, "%s", inferred(ctx, text));
    const char *result = computed(ctx, text);
    int runs = !strncmp(result, "int64[", 6);
    /* Only a run of Concat skips an empty input of another shape. */
    int skips_input = !strncmp(shape, "Concat", 6) && strchr(shape, '0');
    if (runs && !skips_input && !strchr(shape, '?') && strncmp(result, shape, strlen(shape)) != 0)
      check(__FILE__, __LINE__, 0, "%s gives %s, but was inferred as %s", text, result, shape);
    ran += runs;
    refused += !runs;
    onnx_reset(ctx);
  }
  CHECK(ran > 400 && refused > 400);
}
