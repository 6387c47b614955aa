/* Values for the commands that run a model: reading, making up, writing, showing and comparing. */
#define _POSIX_C_SOURCE 200809L
#include "values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The fields that SequenceProto and OptionalProto share, and those of MapProto. */
enum {
  NAME = 1,
  ELEM_TYPE = 2,
  TENSORS = 3,
  SEQUENCES = 5,
  MAPS = 6,
  KEYS = 3,
  STRING_KEYS = 4,
  VALUES = 5
};

static const char *c_string(onnx_context *ctx, onnx_string string) {
  text_buffer text = {0};
  append_string(ctx, &text, string);
  return contents(&text).data;
}

static double number_at(const onnx_array *array, size_t index) {
  size_t bits = (size_t)onnx_data_type_bits(array->type), per_byte = bits < 8 ? 8 / bits : 1;
  double values[4];
  onnx_convert(ONNX_DOUBLE, values, array->type,
               (const char *)array->data + index / per_byte * ((bits + 7) / 8), per_byte);
  return values[index % per_byte];
}

/* ---- Files ---- */

static onnx_array *decode_pb(onnx_context *ctx, onnx_string bytes, onnx_array declared,
                             onnx_string *name) {
  ONNX_LIST(const onnx_array *) items = {0};
  onnx_string inner, unused, rest = bytes;
  if (!declared.optional && declared.kind == ONNX_IS_TENSOR) {
    const onnx_tensor *tensor = onnx_decode_part(ctx, ONNX_KIND_TENSOR, bytes);
    if (tensor) *name = tensor->name;
    return tensor ? onnx_array_from_tensor(ctx, tensor) : NULL;
  }
  onnx_array *array = onnx_alloc(ctx, 1, sizeof *array);
  if (declared.kind == ONNX_IS_MAP || declared.of_maps)
    onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED, "maps cannot be read from files");
  if (!array) return NULL;
  onnx_next_bytes(&rest, NAME, name);
  *array = declared;
  if (declared.optional) {
    declared.optional = 0;
    if (!onnx_next_bytes(&bytes, declared.kind == ONNX_IS_TENSOR ? TENSORS : SEQUENCES, &inner))
      array->kind = ONNX_IS_NOTHING;
    else if ((array = decode_pb(ctx, inner, declared, &unused)) != NULL)
      array->optional = 1;
    return array;
  }
  while (onnx_next_bytes(&bytes, TENSORS, &inner) &&
         onnx_reserve(ctx, &items, 1, sizeof *items.data) && items.data)
    items.data[items.count++] = decode_pb(ctx, inner, (onnx_array){0}, &unused);
  if (bytes.size) onnx_fail(ctx, ONNX_ERROR_FORMAT, "it is not a SequenceProto");
  array->items = items.data;
  array->count = items.count;
  return onnx_failed(ctx) ? NULL : array;
}

onnx_array *read_value(onnx_context *ctx, const char *path, const onnx_array *declared,
                       const char **name) {
  onnx_string bytes, own = {0};
  *name = "";
  if (onnx_map_file(ctx, path, &bytes)) return NULL;
  int is_npy = (bytes.size && *bytes.data == '\x93') ||
               (strlen(path) > 4 && !strcmp(path + strlen(path) - 4, ".npy"));
  if (bytes.size > 2 && !memcmp(bytes.data, "PK", 2))
    onnx_fail(ctx, ONNX_ERROR_FORMAT, "it is an .npz or zip archive: save each array as .npy");
  onnx_array *array = is_npy ? decode_npy(ctx, bytes)
                             : decode_pb(ctx, bytes, declared ? *declared : (onnx_array){0}, &own);
  if (!array)
    onnx_locate(ctx,
                is_npy || onnx_failed(ctx) != ONNX_ERROR_FORMAT
                    ? "%s: "
                    : "%s is neither a .npy file nor a sound .pb: ",
                path);
  *name = c_string(ctx, own);
  return array;
}

static void put(onnx_context *ctx, text_buffer *out, onnx_field field) {
  onnx_string bytes = {0};
  onnx_put_fields(ctx, &bytes, &field, 1);
  append_string(ctx, out, bytes);
}

static void put_bytes(onnx_context *ctx, text_buffer *out, uint32_t number, onnx_string bytes) {
  put(ctx, out, (onnx_field){number, ONNX_WIRE_BYTES, 0, bytes});
}

static void put_map(onnx_context *ctx, text_buffer *out, const onnx_array *keys,
                    const onnx_array *values) {
  text_buffer sequence = {0};
  size_t size =
      onnx_array_count(values) ? onnx_array_bytes(values) / (size_t)onnx_array_count(values) : 0;
  put(ctx, out, (onnx_field){.number = ELEM_TYPE, .value = (uint64_t)keys->type});
  put(ctx, &sequence, (onnx_field){.number = ELEM_TYPE, .value = 1});
  for (size_t i = 0; i < (size_t)onnx_array_count(keys); i++) {
    if (keys->type == ONNX_STRING)
      put_bytes(ctx, out, STRING_KEYS, ((const onnx_string *)keys->data)[i]);
    else
      put(ctx, out, (onnx_field){.number = KEYS, .value = ((const uint64_t *)keys->data)[i]});
    put_bytes(
        ctx, &sequence, TENSORS,
        encode_pb(ctx, NULL,
                  &(onnx_array){.type = values->type, .data = (char *)values->data + i * size}, 0));
  }
  put_bytes(ctx, out, VALUES, contents(&sequence));
}

onnx_string encode_pb(onnx_context *ctx, const char *name, const onnx_array *array, int optional) {
  text_buffer out = {0};
  onnx_string bytes;
  if (array->kind == ONNX_IS_TENSOR && !optional) {
    const onnx_tensor *tensor = onnx_tensor_from_array(ctx, name, array);
    onnx_encode(ctx, ONNX_TENSOR(tensor), &bytes);
    return bytes;
  }
  if (name) put_bytes(ctx, &out, NAME, onnx_text(name));
  if (optional || array->kind == ONNX_IS_NOTHING) {
    uint32_t held = array->kind == ONNX_IS_TENSOR     ? TENSORS
                    : array->kind == ONNX_IS_SEQUENCE ? SEQUENCES
                                                      : 0;
    put(ctx, &out, (onnx_field){.number = ELEM_TYPE, .value = held ? held - 2 : 0});
    if (held) put_bytes(ctx, &out, held, encode_pb(ctx, NULL, array, 0));
  } else if (array->kind == ONNX_IS_MAP) {
    put_map(ctx, &out, array->items[0], array->items[1]);
  } else {
    uint32_t held = array->of_maps ? MAPS : TENSORS;
    put(ctx, &out, (onnx_field){.number = ELEM_TYPE, .value = held - 2});
    for (int64_t i = 0; i < array->count; i++)
      put_bytes(ctx, &out, held, encode_pb(ctx, NULL, array->items[i], 0));
  }
  return contents(&out);
}

/* ---- Feeds ---- */

const onnx_feed *find_feed(const onnx_feed *feeds, size_t count, const char *name) {
  for (size_t i = 0; i < count; i++)
    if (!strcmp(feeds[i].name, name)) return &feeds[i];
  return NULL;
}

void set_feed(onnx_context *ctx, feed_list *list, const char *name, const onnx_array *value) {
  const onnx_feed *old = find_feed(list->data, list->count, name);
  size_t at = old ? (size_t)(old - list->data) : list->count;
  if (!value || !onnx_reserve(ctx, list, 1, sizeof *old) || !list->data) return;
  list->data[at] = (onnx_feed){name, *value};
  list->count += at == list->count;
}

void read_data_set(onnx_context *ctx, const onnx_model *model, const char *folder, const char *stem,
                   const onnx_feed *ports, size_t count, feed_list *list) {
  if (access(folder, F_OK)) onnx_fail(ctx, ONNX_ERROR_IO, "there is no folder %s", folder);
  for (size_t i = 0; i < count + model->graph->input.count && !onnx_failed(ctx); i++) {
    text_buffer path = {0};
    const char *name;
    append_string(ctx, &path, onnx_text(folder));
    append(ctx, &path, "/%s_%zu.pb", stem, i);
    const onnx_array *value =
        access(contents(&path).data, F_OK)
            ? NULL
            : read_value(ctx, path.data, i < count ? &ports[i].value : NULL, &name);
    if (!value) continue;
    if (!find_feed(ports, count, name) &&
        !(*stem == 'i' && onnx_find_initializer(model->graph, onnx_text(name))) && i < count)
      name = ports[i].name;
    set_feed(ctx, list, name, value);
  }
}

int parse_shapes(const invocation *call, feed_list *shapes) {
  const char *text;
  for (size_t i = 0; (text = next_option(call, "--input-shape", &i)) != NULL;) {
    const char *equals = strrchr(text, '='), *at = equals ? equals + 1 : "?";
    onnx_array shape = {0};
    for (char *end; *at >= '0' && *at <= '9' && shape.rank < ONNX_MAX_RANK;
         at = end + (end[0] == ',' && end[1]))
      shape.dims[shape.rank++] = strtoll(at, &end, 10);
    if (*at || onnx_array_count(&shape) < 0)
      return !usage_error(call, "--input-shape takes NAME=1,3,8,8, not '%s'", text);
    set_feed(call->ctx, shapes, c_string(call->ctx, (onnx_string){text, (size_t)(equals - text)}),
             &shape);
  }
  return 1;
}

/* Floats from -1 to 1. Integers are 0 or 1, which is a valid token, index or mask. */
size_t add_random_feeds(const invocation *call, const onnx_session *session, feed_list *list,
                        int64_t open_size) {
  onnx_context *ctx = call->ctx;
  size_t count, added = 0;
  const onnx_feed *inputs = onnx_session_inputs(session, &count), *shape;
  feed_list shapes = {0};
  uint64_t state = 1;
  parse_shapes(call, &shapes);
  for (size_t i = 0; i < shapes.count && !strcmp(call->command, "run"); i++)
    if (!find_feed(inputs, count, shapes.data[i].name))
      onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "--input-shape: the model has no input '%s'",
                shapes.data[i].name);
  for (const onnx_feed *input = inputs; input < inputs + count && !onnx_failed(ctx); input++) {
    onnx_array value = input->value;
    if (find_feed(list->data, list->count, input->name)) continue;
    if ((shape = find_feed(shapes.data, shapes.count, input->name)) != NULL)
      value = shape->value, value.type = input->value.type;
    for (int32_t i = 0; i < value.rank; i++)
      if (value.dims[i] < 0) value.dims[i] = i ? open_size : 1;
    if (onnx_array_count(&value) < 0 || onnx_array_count(&value) >> 30 || !value.type)
      onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "input '%s' cannot be made up: give it in a file",
                input->name);
    size_t elements = onnx_failed(ctx) ? 0 : (size_t)onnx_array_count(&value);
    float *numbers = onnx_alloc(ctx, elements, sizeof *numbers);
    int is_real = strstr(onnx_data_type_name(value.type), "float") || value.type == ONNX_DOUBLE;
    value.data = onnx_alloc(ctx, onnx_array_bytes(&value), 1);
    for (size_t i = 0; value.data && i < elements; i++) {
      state = state * 6364136223846793005U + 1442695040888963407U;
      numbers[i] = is_real ? (float)(state >> 40) / (1 << 23) - 1 : (float)(state >> 61 != 0);
      if (value.type == ONNX_STRING)
        ((onnx_string *)value.data)[i] = onnx_text(state >> 63 ? "1" : "0");
    }
    if (value.data) onnx_convert(value.type, value.data, ONNX_FLOAT, numbers, elements);
    set_feed(ctx, list, input->name, &value);
    added++;
  }
  return added;
}

/* ---- Showing and comparing ---- */

static void print_element(FILE *file, const onnx_array *array, size_t index) {
  if (array->type == ONNX_STRING)
    (void)putc('"', file), put_text(file, ((const onnx_string *)array->data)[index], FOR_JSON),
        (void)putc('"', file);
  else if (array->type == ONNX_INT64)
    (void)fprintf(file, "%lld", (long long)((const int64_t *)array->data)[index]);
  else
    (void)fprintf(file, strstr(onnx_data_type_name(array->type), "int") ? "%.0f" : "%.6g",
                  number_at(array, index));
}

void print_value(FILE *file, const onnx_array *array) {
  enum { SHOWN = 12 };
  char text[200];
  const onnx_array *listed = array->kind == ONNX_IS_MAP ? array->items[1] : array;
  size_t count = array->kind == ONNX_IS_SEQUENCE  ? (size_t)array->count
                 : array->kind == ONNX_IS_NOTHING ? 0
                                                  : (size_t)onnx_array_count(listed);
  (void)fprintf(file, "%s", onnx_describe_array(array, text, sizeof text));
  if (array->kind == ONNX_IS_SEQUENCE) (void)fprintf(file, ", %zu items", count);
  for (size_t i = 0; i < count && i < SHOWN; i++) {
    (void)fputs(array->kind == ONNX_IS_SEQUENCE ? "\n  " : i ? ", " : " = ", file);
    if (array->kind == ONNX_IS_MAP)
      print_element(file, array->items[0], i), (void)fputs(": ", file);
    if (array->kind == ONNX_IS_SEQUENCE)
      print_value(file, array->items[i]);
    else
      print_element(file, listed, i);
  }
  if (count > SHOWN) (void)fputs(" ...", file);
  if (count <= SHOWN || array->kind != ONNX_IS_TENSOR || array->type == ONNX_STRING) return;
  size_t lowest = 0, highest = 0;
  double sum = 0;
  for (size_t i = 0; i < count; i++) {
    sum += number_at(array, i);
    if (number_at(array, i) < number_at(array, lowest)) lowest = i;
    if (number_at(array, i) > number_at(array, highest)) highest = i;
  }
  (void)fprintf(file, "\n  min %.6g, max %.6g at %zu, mean %.6g", number_at(array, lowest),
                number_at(array, highest), highest, sum / (double)count);
}

void compare_values(onnx_context *ctx, const onnx_array *got, const onnx_array *expected,
                    tolerance *within) {
  char texts[2][200];
  int is_tensor = got->kind == ONNX_IS_TENSOR,
      is_real = strstr(onnx_data_type_name(got->type), "float") || got->type == ONNX_DOUBLE;
  onnx_describe_array(got, texts[0], sizeof texts[0]);
  onnx_describe_array(expected, texts[1], sizeof texts[1]);
  if (got->kind != expected->kind || (is_tensor && strcmp(texts[0], texts[1]) != 0))
    onnx_fail(ctx, ONNX_ERROR_INVALID, "it is %s, not %s", texts[0], texts[1]);
  if (got->kind == ONNX_IS_NOTHING || onnx_failed(ctx)) return;
  if (!is_tensor && got->count != expected->count)
    onnx_fail(ctx, ONNX_ERROR_INVALID, "it has %lld items, not %lld", (long long)got->count,
              (long long)expected->count);
  for (int64_t i = 0; !is_tensor && i < got->count && !onnx_failed(ctx); i++)
    compare_values(ctx, got->items[i], expected->items[i], within);
  size_t count = is_tensor ? (size_t)onnx_array_count(got) : 0,
         size = (size_t)onnx_data_type_bits(got->type) / 8, wrong = 0, first = 0;
  double largest = 0;
  for (size_t i = 0; is_real && i < count; i++)
    if (isfinite(number_at(expected, i))) largest = fmax(largest, fabs(number_at(expected, i)));
  for (size_t i = 0; i < count; i++) {
    int same;
    if (got->type == ONNX_STRING) {
      same =
          onnx_same(((const onnx_string *)got->data)[i], ((const onnx_string *)expected->data)[i]);
    } else if (size > 1 && !is_real) {
      same = !memcmp((const char *)got->data + i * size, (const char *)expected->data + i * size,
                     size);
    } else {
      double a = number_at(got, i), b = number_at(expected, i),
             allowed = within->absolute + within->relative * fabs(b) + within->share * largest;
      same = a == b || (isnan(a) && isnan(b)) || (is_real && isfinite(b) && fabs(a - b) <= allowed);
      if (a != b) within->largest_difference = fmax(within->largest_difference, fabs(a - b));
    }
    if (!same && !wrong++) first = i;
  }
  if (!wrong) return;
  if (got->type != ONNX_STRING)
    (void)snprintf(texts[0], sizeof texts[0], " is %.9g, not %.9g", number_at(got, first),
                   number_at(expected, first));
  onnx_fail(ctx, ONNX_ERROR_INVALID, "%zu of %zu values differ; number %zu%s", wrong, count, first,
            got->type == ONNX_STRING ? " is the first" : texts[0]);
}
