/* The arena, messages, the codec, visiting and printing. Bytes are written in hexadecimal. */
#include "test.h"

#include <locale.h>

static const char sample[] =
    "import my 1; function {in a; k = Constant() value=float[1]{3}; b = LeakyRelu(a) alpha=@k;"
    "out b} F my; in x float[N,0,?]; in c bool[]; const w float[2]{1,2};"
    "t = my.F(x) k=0.0 n=0 s='' l=[1,-2] fs=[1.5] ss=['a'] v=int64[1]{7};"
    "y = If(c) then_branch={z = Add(t,w); out z} else_branch={z = Neg(t); out z}; out y float[N]";

/* Pairs of digits are bytes, and braces put a length before what they hold. */
static onnx_string hex(onnx_context *ctx, const char *text) {
  char bytes[512];
  size_t size = 0, open[32], depth = 0;
  for (; *text; text++) {
    if (*text == '{') {
      open[depth++] = size++;
    } else if (*text == '}' && depth) {
      depth--;
      bytes[open[depth]] = (char)(size - open[depth] - 1);
    } else if (*text != ' ') {
      bytes[size++] = (char)strtol((char[]){text[0], text[1], 0}, NULL, 16);
      text++;
    }
  }
  return (onnx_string){memcpy(onnx_alloc(ctx, size, 1), bytes, size), size};
}

static onnx_string encoded(onnx_context *ctx, int kind, const void *part) {
  onnx_string bytes;
  CHECK_OK(onnx_encode(ctx, kind, part, &bytes));
  return bytes;
}

static onnx_string recoded(onnx_context *ctx, int kind, onnx_string bytes) {
  return encoded(ctx, kind, onnx_decode_part(ctx, kind, bytes));
}

static const char *printed(onnx_context *ctx, int kind, const void *part) {
  char *text = onnx_alloc(ctx, 8192, 1);
  FILE *file = fopen("printed.txt", "w+b");
  if (!file) return "no file";
  CHECK_OK(onnx_print(ctx, kind, part, file));
  CHECK(!fseek(file, 0, SEEK_SET) && fread(text, 1, 8191, file) < 8191);
  fclose(file);
  return text;
}

static const char *printed_hex(onnx_context *ctx, int kind, const char *text) {
  return printed(ctx, kind, onnx_decode_part(ctx, kind, hex(ctx, text)));
}

/* Lists, strings and messages in pieces, a sparse tensor, training info and unknown fields. */
static onnx_string unusual(onnx_context *ctx) {
  return hex(ctx, "0800 f00101 3a{0a{0a{61} 2200 0a{62} 32{64} 0a{63} 2a{42{0102} 4003 42{0405}"
                  "1505000000 a00107} 2a{a00102}} 7a{0a{0801 1001 22{00000000} 42{73}} 1803}"
                  "2a{2801 1006 2802 2a{030405060708090a0b} 62{64}}} f80101"
                  "3a{5a{12{22{0a{0a{0801}}} 0a{12{0a{0800} 0a{12{4e}}}} 2a{0801}}}}"
                  "a201{12{2a{1001 42{74}}}} 72{0a{6b}}");
}

/* ---- The arena and failures ---- */

static void count_release(void *count, size_t step) { *(size_t *)count += step; }

TEST(a_null_context_fails_everything_without_harm) {
  onnx_model *model;
  onnx_string bytes;
  size_t size = 0;
  uint64_t total;
  (void)ctx;
  CHECK_INT(onnx_decode_model(NULL, "", 0, &model), ONNX_ERROR_MEMORY);
  CHECK_INT(onnx_load_model(NULL, "none.onnx", &model), ONNX_ERROR_MEMORY);
  CHECK_INT(onnx_save_model(NULL, model, "none.onnx"), ONNX_ERROR_MEMORY);
  CHECK_INT(onnx_encode(NULL, ONNX_MODEL(model), &bytes), ONNX_ERROR_MEMORY);
  CHECK_INT(onnx_encoded_size(NULL, ONNX_MODEL(model), &total), ONNX_ERROR_MEMORY);
  CHECK_INT(onnx_decoded_size(NULL, ONNX_KIND_MODEL, "", 0, &size), ONNX_ERROR_MEMORY);
  CHECK_INT(onnx_print(NULL, ONNX_MODEL(model), stdout), ONNX_ERROR_MEMORY);
  CHECK(!onnx_copy(NULL, ONNX_MODEL(model)) && !onnx_equal(NULL, ONNX_MODEL(model), model));
  CHECK(!onnx_edit_rare(NULL, NULL) && !onnx_nest(NULL, 1) && !onnx_peak_memory(NULL));
  CHECK(!onnx_defer(NULL, count_release, &size, 1) && size == 1);
  onnx_toggle_scratch(NULL);
  onnx_locate(NULL, "here");
  onnx_clear(NULL);
  onnx_destroy(NULL);
  CHECK_HAS(onnx_message(NULL), "no context");
}

TEST(a_fixed_buffer_at_any_alignment_gets_its_scratch_memory_back) {
  const onnx_model *model = parse_model(ctx, sample);
  CHECK(!onnx_create(&(onnx_options){.buffer = ctx, .buffer_size = 16}));
  for (size_t offset = 0; offset < 8; offset++) {
    char *buffer = (char *)onnx_alloc(ctx, 24000 + offset, 1) + offset;
    onnx_context *fixed = onnx_create(&(onnx_options){.buffer = buffer, .buffer_size = 24000});
    size_t empty = onnx_peak_memory(fixed), released = 0;
    const onnx_model *copy = onnx_copy(fixed, ONNX_MODEL(model));
    for (int round = 0; round < 50; round++) CHECK(onnx_equal(fixed, ONNX_MODEL(model), copy));
    CHECK(onnx_defer(fixed, count_release, &released, 3) && !released);
    CHECK(!onnx_alloc(fixed, 24000, 1));
    CHECK_HAS(onnx_message(fixed), "past the context's limit");
    onnx_reset(fixed);
    CHECK(released == 3 && !onnx_failed(fixed) && onnx_peak_memory(fixed) == empty);
    onnx_destroy(fixed);
  }
}

TEST(sizes_past_a_limit_are_refused) {
  onnx_context *small = onnx_create(&(onnx_options){.max_memory = 1000});
  onnx_ints list = {NULL, 0x80000000U, 0x80000000U};
  onnx_model *model;
  CHECK(onnx_alloc(small, 600, 1) && !onnx_alloc(small, 600, 1));
  onnx_destroy(small);
  CHECK(!onnx_alloc(ctx, SIZE_MAX / 2, 4) && !onnx_scratch(ctx, 1, 1));
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_MEMORY, "items of 4 bytes");
  for (int round = 0; round < 2; round++, list.count = list.capacity = 1) {
    CHECK(!onnx_reserve(ctx, &list, round ? 0x7fffffff : 1, 8));
    CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_LIMIT, "2^31");
  }
  CHECK_FAILS(onnx_decode_model(ctx, "", 0x80000000U, &model), ONNX_ERROR_LIMIT, "2 GiB");
  CHECK_FAILS(onnx_decode_model(ctx, NULL, 1, &model), ONNX_ERROR_ARGUMENT, "null");
}

TEST(messages_are_one_clean_line_that_keeps_the_cause) {
  char name[200];
  memset(name, 'n', sizeof name);
  onnx_fail(ctx, ONNX_ERROR_IO, "%d %u %zu %lld 100%% %s", -1, 4000000000U, (size_t)0,
            (long long)INT64_MIN, "\n\xff\xc3\xa9");
  CHECK_INT(onnx_fail(ctx, ONNX_ERROR_LIMIT, "the second"), ONNX_ERROR_IO);
  CHECK_TEXT(onnx_message(ctx), "-1 4000000000 0 -9223372036854775808 100% \\012\\377\xc3\xa9");
  for (int i = 0; i < 9; i++) onnx_locate(ctx, "%.*s: ", 200, name);
  CHECK(!strncmp(onnx_message(ctx), "...nnn", 6));
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_IO, "nnn...: -1 4000000000");
  name[199] = 0;
  onnx_fail(ctx, ONNX_ERROR_IO, "%s%s.", name, name);
  onnx_locate(ctx, "no room");
  CHECK(strspn(onnx_message(ctx), "n") == 379 && !onnx_message(ctx)[379]);
  onnx_clear(ctx);
}

TEST(only_valid_utf8_is_printable) {
  static const char *const bad[] = {"",       "7f",     "80",   "c080", "c285",     "e08080",
                                    "eda080", "e28241", "e282", "f5",   "f4908080", "f0808080"};
  for (size_t i = 0; i < COUNT(bad); i++) CHECK_INT(onnx_printable(hex(ctx, bad[i])), 0);
  CHECK_INT(onnx_printable(hex(ctx, "e282ac41")), 3);
  CHECK_INT(onnx_printable(hex(ctx, "f09f9880")), 4);
}

/* ---- Decoding and encoding ---- */

TEST(a_model_comes_back_byte_for_byte) {
  onnx_string bytes = encoded(ctx, ONNX_KIND_MODEL, parse_model(ctx, sample));
  CHECK_SAME(recoded(ctx, ONNX_KIND_MODEL, bytes), bytes);
}

TEST(other_encodings_keep_their_content) {
  static const struct {
    int kind;
    const char *from, *to; /* null if it stays */
  } cases[] = {
      /* Presence, and negative numbers. */
      {ONNX_KIND_MODEL, "0800 1200 2800 3200 3a00 42{0a00 1000}", NULL},
      {ONNX_KIND_TENSOR, "10ffffffffffffffffff01 7000", NULL},
      {ONNX_KIND_TENSOR, "10ffffffff0f", "10ffffffffffffffffff01"},
      {ONNX_KIND_ATTRIBUTE, "a00101", NULL},
      {ONNX_KIND_ATTRIBUTE, "1800 a00102", NULL},
      {ONNX_KIND_ATTRIBUTE, "1500000080 a00101", NULL},
      {ONNX_KIND_VALUE_INFO, "12{0a{1200}}", NULL},
      /* Padding, packing and runs. */
      {ONNX_KIND_TENSOR, "90008100 0a{0203} 0a00 2561626364 22{65666768}",
       "0802 0803 1001 22{6162636465666768}"},
      {ONNX_KIND_TENSOR, "510102030405060708 52{0102030405060708}",
       "52{0102030405060708 0102030405060708}"},
      {ONNX_KIND_ATTRIBUTE, "a00106 3a{0000803f} 3d00000040", "3d0000803f 3d00000040 a00106"},
      {ONNX_KIND_ATTRIBUTE, "4001 0a{61} 42{02} 4003 42{04} a00107",
       "0a{61} 4001 4002 4003 4004 a00107"},
      /* The last scalar wins, messages merge, and a oneof's member replaces another. */
      {ONNX_KIND_MODEL, "3a{12{67}} 0801 3a{0a00} 0800", "0800 3a{0a00 12{67}}"},
      {ONNX_KIND_VALUE_INFO, "12{0a{0801}} 12{0a{12{0a00}}}", "12{0a{0801 12{0a00}}}"},
      {ONNX_KIND_DIMENSION, "0800 12{4e}", "12{4e}"},
      {ONNX_KIND_DIMENSION, "12{4e} 0803", "0803"},
      {ONNX_KIND_TYPE, "0a{0801} 4a{0a00}", "4a{0a00}"},
      {ONNX_KIND_TYPE, "4a{0a00} 5001 0a{0801}", "0a{0801} 5001"},
      {ONNX_KIND_TYPE, "22{0a00} 0a{0801} 2200", "22{0a00} 0a00 2200"},
      {ONNX_KIND_TYPE, "3200 1011 0a{0801} 4a00", "3200 1011 0a00 4a00"},
      /* Unknown numbers, wire types and enum values; groups; surplus values. */
      {ONNX_KIND_MODEL, "0801 4801 72{0a00} 7d01020304 f9ffffff0f0102030405060708", NULL},
      {ONNX_KIND_MODEL, "0801 3a00 4200 0a{61} 3801", NULL},
      {ONNX_KIND_MODEL, "4b 0801 53 12{61} 54 4c", NULL},
      {ONNX_KIND_MODEL, "4801 0801 1001 7200", "0801 4801 7200 1001"},
      {ONNX_KIND_TENSOR, "1063 7002", NULL},
      {ONNX_KIND_ATTRIBUTE, "1500000000 1801 2a{1001} a00102 a00163", NULL},
      {ONNX_KIND_ATTRIBUTE, "1801 a00102 a00103", "1801 a00103"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    onnx_string got = recoded(ctx, cases[i].kind, hex(ctx, cases[i].from));
    check(__FILE__, __LINE__, onnx_same(got, hex(ctx, cases[i].to ? cases[i].to : cases[i].from)),
          "%s came back wrong", cases[i].from);
  }
}

TEST(bad_bytes_name_the_field_and_the_offset) {
  static const char *const cases[][2] = {
      {"3a{0a{2a{0a09}}}",
       "graph.node[0].attribute[0].name: length 9 runs past the end of the file at byte 6"},
      {"3a{0a00 0a{1a05}} 0801", "node[1].name: length 5 runs past the end of the enclosing"},
      {"0801 00", "tag is zero, too long or cut off at byte 2"},
      {"8880808010 01", "tag is zero"},
      {"0e", "wire type 6 does not exist"},
      {"08ffffffffffffffffffff01", "ir_version: a number is too long"},
      {"12", "producer_name: a number is too long or runs past"},
      {"4d0102", "runs past the end of the file"},
      {"4c", "group is unbalanced"},
      {"4b54", "group is unbalanced"},
      {"4b4b4b4b4b4b4b4b4b4b4b4b4b4b4b4b4b 4c4c4c4c4c4c4c4c4c4c4c4c4c4c4c4c4c", "over 16 deep"},
      {"3a{2a{22{010203}}}", "initializer[0].float_data: a number"},
      {"3a{2a{3a{80}}}", "int64_data: a number"},
      {"3a{2a{3a{ffffffffffffffffffff01}}}", "int64_data: a number"},
      {"ca01{3a{0a05}}", "functions.node.input: length 5"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    onnx_string bytes = hex(ctx, cases[i][0]);
    onnx_model *model;
    size_t size;
    CHECK_FAILS(onnx_decode_model(ctx, bytes.data, bytes.size, &model), ONNX_ERROR_FORMAT,
                cases[i][1]);
    CHECK(!model);
    CHECK_FAILS(onnx_decoded_size(ctx, ONNX_KIND_MODEL, bytes.data, bytes.size, &size),
                ONNX_ERROR_FORMAT, cases[i][1]);
  }
}

static int decode_within(onnx_context *ctx, onnx_string bytes, size_t size) {
  onnx_options options = {.buffer = onnx_alloc(ctx, size, 1), .buffer_size = size};
  onnx_model *model;
  return onnx_decode_model(onnx_create(&options), bytes.data, bytes.size, &model);
}

TEST(the_size_of_a_decode_is_known_in_advance) {
  onnx_string bytes = encoded(ctx, ONNX_KIND_MODEL, parse_model(ctx, sample));
  size_t size;
  CHECK_OK(onnx_decoded_size(ctx, ONNX_KIND_MODEL, bytes.data, bytes.size, &size));
  CHECK_INT(decode_within(ctx, bytes, size), ONNX_OK);
  CHECK_INT(decode_within(ctx, bytes, size - 1), ONNX_ERROR_MEMORY);
}

TEST(every_truncation_is_refused_or_comes_back) {
  onnx_string bytes = encoded(ctx, ONNX_KIND_MODEL, parse_model(ctx, sample));
  for (size_t size = 0; size < bytes.size; size++) {
    onnx_string cut = {memcpy(onnx_alloc(ctx, size, 1), bytes.data, size), size};
    onnx_model *model;
    int code = onnx_decode_model(ctx, cut.data, cut.size, &model);
    if (code)
      CHECK_FAILS(code, ONNX_ERROR_FORMAT, "at byte");
    else
      CHECK_SAME(encoded(ctx, ONNX_MODEL(model)), cut);
  }
}

static void rename_tensor(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  ((size_t *)user)[temporary]++;
  tensor->name = onnx_copy_text(ctx, "renamed");
}

TEST(mutated_bytes_are_refused_or_settle_after_one_round) {
  onnx_string seeds[] = {encoded(ctx, ONNX_KIND_MODEL, parse_model(ctx, sample)), unusual(ctx)};
  for (int round = 0; round < 4000; round++) {
    onnx_context *own = onnx_create(&(onnx_options){.block_size = 1});
    size_t size = seeds[round % 2].size, needed, counts[2] = {0};
    char *bytes = memcpy(onnx_alloc(own, size, 1), seeds[round % 2].data, size);
    onnx_model *model;
    for (uint32_t n = 1 + random_below(2); n--;)
      ((uint8_t *)bytes)[random_below((uint32_t)size)] ^= (uint8_t)(1 << random_below(8));
    int code = onnx_decoded_size(own, ONNX_KIND_MODEL, bytes, size, &needed);
    CHECK_INT(onnx_decode_model(own, bytes, size, &model), code);
    if (model) {
      CHECK_INT(decode_within(own, (onnx_string){bytes, size}, needed), ONNX_OK);
      CHECK(onnx_equal(own, ONNX_MODEL(model), onnx_copy(own, ONNX_MODEL(model))));
      code = onnx_check_model(own, model);
      CHECK(!code || code == ONNX_ERROR_INVALID);
      CHECK_INT(onnx_visit_tensors(own, model, rename_tensor, counts), ONNX_OK);
    }
    onnx_destroy(own);
  }
}

TEST(nesting_stops_at_max_depth) {
  onnx_model *model = parse_model(ctx, "y = If(c) g={z = If(c) g={out x}}"), *back;
  onnx_string bytes = encoded(ctx, ONNX_MODEL(model)), out;
  size_t counts[2];
  for (uint32_t depth = 8; depth <= 9; depth++) {
    onnx_context *own = onnx_create(&(onnx_options){.max_depth = depth});
    int expected = depth == 9 ? ONNX_OK : ONNX_ERROR_LIMIT;
    CHECK_INT(onnx_decode_model(own, bytes.data, bytes.size, &back), expected);
    CHECK_INT(onnx_encode(own, ONNX_MODEL(model), &out), expected);
    onnx_destroy(own);
  }
  onnx_set_graph(ctx, model->graph->node.data[0], "g", model->graph);
  CHECK_FAILS(onnx_encode(ctx, ONNX_MODEL(model), &out), ONNX_ERROR_LIMIT, "which is 100");
  CHECK_FAILS(onnx_visit_tensors(ctx, model, rename_tensor, counts), ONNX_ERROR_LIMIT, "max_depth");
  CHECK_FAILS(onnx_sort_nodes(ctx, model->graph), ONNX_ERROR_LIMIT, "max_depth");
  CHECK(!onnx_make_model(ctx, model->graph, 13));
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_LIMIT, "max_depth");
}

TEST(a_plain_assignment_is_written) {
  onnx_value_info info = {0};
  onnx_dimension dim = {.dim_value = 3};
  CHECK_INT(encoded(ctx, ONNX_VALUE_INFO(&info)).size, 0);
  info.type.tensor_type.shape.dim.data = &dim;
  info.type.tensor_type.shape.dim.count = 1;
  CHECK_SAME(encoded(ctx, ONNX_VALUE_INFO(&info)), hex(ctx, "12{0a{12{0a{0803}}}}"));
  info.type.tensor_type = (onnx_tensor_type){.elem_type = ONNX_FLOAT};
  CHECK_SAME(encoded(ctx, ONNX_VALUE_INFO(&info)), hex(ctx, "12{0a{0801}}"));
  info.type.tensor_type.elem_type = 0;
  void *parts[] = {&info.type.tensor_type.shape, &info.type.tensor_type, &info.type};
  const char *expected[] = {"12{0a{12{7801}}}", "12{0a{7801}}", "12{7801}"};
  for (size_t i = 0; i < COUNT(parts); i++) {
    memset(&info, 0, sizeof info);
    onnx_edit_rare(ctx, parts[i])->unknown = hex(ctx, "7801");
    CHECK_SAME(encoded(ctx, ONNX_VALUE_INFO(&info)), hex(ctx, expected[i]));
  }
}

typedef struct {
  onnx_string expected;
  size_t calls_left;
} comparing_writer;

static int compare_next(void *user, const void *data, size_t size) {
  comparing_writer *w = user;
  if (!w->calls_left-- || size > w->expected.size || memcmp(data, w->expected.data, size) != 0)
    return 1;
  w->expected = (onnx_string){w->expected.data + size, w->expected.size - size};
  return 0;
}

TEST(a_writer_and_a_buffer_get_the_same_bytes) {
  onnx_model *model = parse_model(ctx, sample);
  for (int i = 0; i < 1500; i++)
    onnx_add_node(ctx, model->graph, onnx_make_node(ctx, "Relu", ONNX_NAMES("x"), ONNX_NONE));
  for (int64_t large = 300; large < 1 << 22; large <<= 12) {
    const void *zeros = onnx_alloc(ctx, (size_t)large, 1);
    onnx_add_initializer(ctx, model->graph,
                         onnx_borrow_tensor(ctx, "z", ONNX_INT8, &large, 1, zeros, (size_t)large));
    onnx_string bytes = encoded(ctx, ONNX_MODEL(model));
    comparing_writer writer = {bytes, SIZE_MAX};
    char *buffer = onnx_alloc(ctx, bytes.size, 1);
    size_t size;
    CHECK_OK(onnx_write(ctx, ONNX_MODEL(model), compare_next, &writer));
    CHECK_INT(writer.expected.size, 0);
    CHECK_FAILS(onnx_encode_into(ctx, ONNX_MODEL(model), buffer, bytes.size - 1, &size),
                ONNX_ERROR_MEMORY, "do not fit");
    CHECK(size == bytes.size && !buffer[0]);
    CHECK_OK(onnx_encode_into(ctx, ONNX_MODEL(model), buffer, bytes.size, &size));
    CHECK(!memcmp(buffer, bytes.data, size));
    CHECK(onnx_same(recoded(ctx, ONNX_KIND_MODEL, bytes), bytes));
    for (size_t calls = 0; calls < 2; calls++) {
      writer = (comparing_writer){bytes, calls};
      CHECK_FAILS(onnx_write(ctx, ONNX_MODEL(model), compare_next, &writer), ONNX_ERROR_IO,
                  "the writer failed");
      CHECK(writer.calls_left == SIZE_MAX); /* no call after the refusal */
    }
  }
}

TEST(what_cannot_be_encoded_is_refused) {
  onnx_tensor tensor = {.raw_data = {"", 0x7fffffff}};
  onnx_string bytes;
  uint64_t size;
  CHECK_OK(onnx_encoded_size(ctx, ONNX_TENSOR(&tensor), &size));
  CHECK_INT(size, 0x7fffffffLL + 6);
  CHECK_FAILS(onnx_encode(ctx, ONNX_TENSOR(&tensor), &bytes), ONNX_ERROR_LIMIT, "external data");
  CHECK_FAILS(onnx_encode(ctx, ONNX_KIND_NODE, NULL, &bytes), ONNX_ERROR_ARGUMENT, "is null");
  CHECK_FAILS(onnx_encode(ctx, 12, &tensor, &bytes), ONNX_ERROR_ARGUMENT, "12 is not the kind");
  CHECK_FAILS(onnx_write(ctx, ONNX_TENSOR(&tensor), NULL, NULL), ONNX_ERROR_ARGUMENT, "writer");
  CHECK(!onnx_decode_part(ctx, -1, BYTES("")));
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_ARGUMENT, "-1 is not the kind");
  onnx_edit_rare(ctx, &tensor)->unknown = hex(ctx, "0a05");
  CHECK(!onnx_equal(ctx, ONNX_TENSOR(&tensor), &tensor));
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_ARGUMENT, "unknown bytes are not fields");
}

TEST(the_cursor_reads_and_adds_fields) {
  onnx_string message = hex(ctx, "0801 1801"), cursor, bytes;
  uint64_t value;
  onnx_put_fields(ctx, &message, &(onnx_field){2, ONNX_WIRE_BYTES, 0, BYTES("a")}, 1);
  onnx_put_fields(ctx, &message, &(onnx_field){2, ONNX_WIRE_VARINT, 300, {0}}, 1);
  onnx_put_fields(ctx, &message, &(onnx_field){4, ONNX_WIRE_BYTES, 0, {0}}, 1);
  CHECK_SAME(cursor = message, hex(ctx, "0801 12{61} 10ac02 1801 2200"));
  CHECK(onnx_next_bytes(&cursor, 2, &bytes) && onnx_is(bytes, "a"));
  CHECK(!onnx_next_bytes(&cursor, 2, &bytes) && !cursor.size);
  cursor = hex(ctx, "ac02 80");
  CHECK(onnx_next_varint(&cursor, &value) && value == 300);
  CHECK(!onnx_next_varint(&cursor, &value) && cursor.size == 1);
}

/* ---- Copying and visiting ---- */

TEST(a_copy_outlives_its_original) {
  onnx_context *other = onnx_create(NULL);
  onnx_model *copy = onnx_copy(ctx, ONNX_KIND_MODEL, parse_model(other, sample));
  const onnx_model *again = parse_model(ctx, sample);
  onnx_destroy(other);
  CHECK(onnx_equal(ctx, ONNX_MODEL(copy), again));
  copy->graph->input.data[0]->type.tensor_type.elem_type = ONNX_INT8;
  CHECK(!onnx_equal(ctx, ONNX_MODEL(copy), again));
}

static void expect_renamed(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  (void)temporary, (void)user;
  if (!onnx_is(tensor->name, "renamed")) onnx_fail(ctx, ONNX_ERROR_INVALID, "an old name");
}

TEST(visiting_reaches_tensors_within_kept_bytes) {
  onnx_model *models[] = {parse_model(ctx, sample),
                          onnx_decode_part(ctx, ONNX_KIND_MODEL, unusual(ctx))};
  for (size_t i = 0; i < COUNT(models); i++) {
    size_t counts[2] = {0};
    CHECK_FAILS(onnx_visit_tensors(ctx, models[i], expect_renamed, NULL), ONNX_ERROR_INVALID,
                "an old name");
    CHECK_OK(onnx_visit_tensors(ctx, models[i], rename_tensor, counts));
    CHECK(counts[0] == 2 - i && counts[1] == 1 + i);
    const char *kept = onnx_unknown(models[i]).data;
    CHECK_OK(onnx_visit_tensors(ctx, models[i], expect_renamed, NULL));
    CHECK(onnx_unknown(models[i]).data == kept);
  }
}

TEST(any_allocation_of_the_codec_may_fail) {
  onnx_model *large = parse_model(ctx, sample);
  onnx_shape *shape = &large->graph->input.data[0]->type.tensor_type.shape;
  onnx_reserve(ctx, &shape->dim, 1100, sizeof(onnx_dimension));
  shape->dim.count += 1100;
  onnx_string seeds[] = {encoded(ctx, ONNX_MODEL(large)), unusual(ctx)};
  for (size_t i = 0; i < COUNT(seeds); i++) {
    onnx_string expected = {0};
    for (size_t fail_at = 0, requests = 0; fail_at <= requests; fail_at++) {
      failing_heap heap = {fail_at, 0, 0};
      onnx_context *own = failing_context(&heap);
      size_t mark = onnx_begin(own), counts[2] = {0};
      onnx_model *model;
      onnx_string bytes;
      onnx_decode_model(own, seeds[i].data, seeds[i].size, &model);
      onnx_visit_tensors(own, model, rename_tensor, counts);
      int equal = onnx_equal(own, ONNX_MODEL(model), onnx_copy(own, ONNX_MODEL(model)));
      onnx_encode(own, ONNX_MODEL(model), &bytes);
      if (!fail_at) expected = encoded(ctx, ONNX_MODEL(model));
      onnx_write(own, ONNX_MODEL(model), compare_next, &(comparing_writer){expected, SIZE_MAX});
      CHECK_INT(onnx_end(own, mark), fail_at ? ONNX_ERROR_MEMORY : ONNX_OK);
      if (!fail_at) requests = heap.requests, CHECK(equal);
      onnx_destroy(own);
      CHECK_INT(heap.live, 0);
    }
  }
}

/* ---- Files and printing ---- */

TEST(a_saved_model_loads_and_a_failed_save_harms_nothing) {
  onnx_model *model = parse_model(ctx, sample), *back;
  CHECK_OK(onnx_save_model(ctx, model, "saved.onnx"));
  CHECK_FAILS(onnx_save_model(ctx, NULL, "saved.onnx"), ONNX_ERROR_ARGUMENT, "null");
  CHECK_FAILS(onnx_load_model(ctx, "saved.onnx.onnxc-0", &back), ONNX_ERROR_IO, "cannot open");
  CHECK_OK(onnx_load_model(ctx, "saved.onnx", &back));
  CHECK(onnx_equal(ctx, ONNX_MODEL(model), back));
  CHECK_FAILS(onnx_save_model(ctx, model, "no/such.onnx"), ONNX_ERROR_IO, "write no/such.onnx");
  CHECK_FAILS(onnx_save_model(ctx, model, "."), ONNX_ERROR_IO, "cannot write .");
  CHECK_FAILS(onnx_load_model(ctx, ".", &back), ONNX_ERROR_IO, "cannot");
  printed(ctx, ONNX_MODEL(model));
  CHECK_FAILS(onnx_load_model(ctx, "printed.txt", &back), ONNX_ERROR_FORMAT, "printed.txt: ");
  CHECK_OK(onnx_save_model(ctx, &(onnx_model){0}, "saved.onnx"));
  CHECK_OK(onnx_load_model(ctx, "saved.onnx", &back));
  CHECK(back && !back->graph);
  FILE *read_only = fopen("saved.onnx", "rb");
  REQUIRE(read_only);
  CHECK_FAILS(onnx_print(ctx, ONNX_MODEL(model), read_only), ONNX_ERROR_IO, "cannot print");
  fclose(read_only);
}

TEST(printing_is_protobufs_text_format) {
  CHECK_TEXT(printed_hex(ctx, ONNX_KIND_TENSOR,
                         "0802 10ffffffff0f 1a{0801} 32{c3a900} 42{c3a9 0a 22 ff}"
                         "5a{ffffffffffffffffff01} 7001 7801"),
             "dims: 2\ndata_type: -1\nsegment {\n  begin: 1\n}\nstring_data: \"\\303\\251\\000\"\n"
             "name: \"\xc3\xa9\\n\\\"\\377\"\nuint64_data: 18446744073709551615\n"
             "data_location: EXTERNAL\n");
  CHECK_TEXT(printed_hex(ctx, ONNX_KIND_TENSOR, "7000"), "data_location: DEFAULT\n");
  CHECK_TEXT(printed_hex(ctx, ONNX_KIND_ATTRIBUTE, "a0010b b201{1a{0203}}"),
             "type: SPARSE_TENSOR\nsparse_tensor {\n  dims: 2\n  dims: 3\n}\n");
  onnx_tensor zeros = {.raw_data = {onnx_alloc(ctx, 300, 1), 300}};
  CHECK_INT(strlen(printed(ctx, ONNX_TENSOR(&zeros))), strlen("raw_data: ''\n") + 1200);
}

TEST(numbers_print_briefly_and_exactly_in_any_locale) {
  static const char *const locales[] = {"de_DE.UTF-8", "fr_FR.UTF-8", "ps_AF.UTF-8", "C"};
  for (size_t i = 0; i < COUNT(locales); i++) {
    if (!setlocale(LC_NUMERIC, locales[i])) continue;
    CHECK_TEXT(printed_hex(ctx, ONNX_KIND_TENSOR,
                           "22{cdcccc3d 0100803f 00000080 0000c07f 0000807f 000080ff f9021550}"
                           "52{9a9999999999b93f 343333333333d33f}"),
               "float_data: 0.1\nfloat_data: 1.00000012\nfloat_data: -0\nfloat_data: nan\n"
               "float_data: inf\nfloat_data: -inf\nfloat_data: 1e+10\ndouble_data: 0.1\n"
               "double_data: 0.30000000000000004\n");
  }
}

TEST(a_format_is_copied_from_a_conversion_that_is_not_known) {
  CHECK_FAILS(onnx_fail(ctx, ONNX_ERROR_IO, "%d, %.2f and %s", 1, 1.5, "x"), ONNX_ERROR_IO,
              "1, %.2f and %s");
  CHECK_FAILS(onnx_fail(ctx, ONNX_ERROR_IO, "%ld %s", 1L, "x"), ONNX_ERROR_IO, "%ld %s");
}

/* Collects printed text, and refuses its `fail_at`th call, counted from 1. */
typedef struct {
  char text[8192];
  size_t size;
  size_t calls;
  size_t fail_at;
} collected_text;

static int collect_text(void *user, const void *data, size_t size) {
  collected_text *collected = user;
  collected->calls++;
  if (collected->calls == collected->fail_at) return 1;
  if (size >= sizeof collected->text - collected->size) return 1;
  memcpy(collected->text + collected->size, data, size);
  collected->size += size;
  return 0;
}

TEST(a_writer_gets_the_printed_text_wherever_it_is_divided) {
  enum { REPEATS = 300 };
  /* Each length of padding shifts the escapes and the two-byte characters by one byte. */
  for (size_t padding = 0; padding < 8; padding++) {
    char *name = onnx_alloc(ctx, 2048, 1);
    char *expected = onnx_alloc(ctx, 4096, 1);
    REQUIRE(name && expected);
    memset(name, 'a', padding);
    size_t size = (size_t)sprintf(expected, "name: \"%s", name);
    for (size_t i = 0; i < REPEATS; i++) {
      memcpy(name + padding + 4 * i, "\xc3\xa9\n\x01", 5);
      size += (size_t)sprintf(expected + size, "\xc3\xa9\\n\\001");
    }
    memcpy(expected + size, "\"\n", 3);

    onnx_tensor tensor = {.name = onnx_text(name)};
    collected_text collected = {.size = 0};
    CHECK_OK(onnx_print_to(ctx, ONNX_TENSOR(&tensor), collect_text, &collected));
    CHECK(collected.calls > 1);
    CHECK_TEXT(collected.text, expected);
  }
}

TEST(printing_stops_when_the_writer_fails) {
  onnx_tensor zeros = {.raw_data = {onnx_alloc(ctx, 1000, 1), 1000}};
  collected_text collected = {.fail_at = 2};
  CHECK_FAILS(onnx_print_to(ctx, ONNX_TENSOR(&zeros), collect_text, &collected), ONNX_ERROR_IO,
              "the writer failed");
  CHECK_INT(collected.calls, 2);
  CHECK_FAILS(onnx_print_to(ctx, ONNX_TENSOR(&zeros), NULL, NULL), ONNX_ERROR_ARGUMENT,
              "the writer is null");
  CHECK_FAILS(onnx_print_to(ctx, ONNX_KIND_TENSOR, NULL, collect_text, &collected),
              ONNX_ERROR_ARGUMENT, "is null");
  CHECK_INT(collected.calls, 2);
}
