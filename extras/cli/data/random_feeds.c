/* Made-up inputs, which are the same in every run. Floats lie from -1 to 1. Integers are 0 or 1,
 * which is a valid token, index or mask. */
#include "data.h"

enum { MAX_RANDOM_ELEMENTS = (1 << 30) - 1, FLOAT_PRECISION = 24 };

/* The top `bits` bits, which are the best, of a linear congruential generator's next state. */
static uint64_t random_bits(uint64_t *state, int bits) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return *state >> (64 - bits);
}

static float random_real(uint64_t *state) {
  return (float)random_bits(state, FLOAT_PRECISION) / (1 << (FLOAT_PRECISION - 1)) - 1;
}

/* One in eight is 0, so that a mask lets most elements through. */
static float random_integer(uint64_t *state) { return random_bits(state, 3) == 0 ? 0.0F : 1.0F; }

static void fill_randomly(onnx_context *ctx, onnx_array *value, uint64_t *state) {
  size_t count = (size_t)onnx_array_count(value);
  value->data = onnx_alloc(ctx, onnx_array_bytes(value), 1);
  if (!value->data) return;
  if (value->type == ONNX_STRING) {
    onnx_string *strings = value->data;
    for (size_t i = 0; i < count; i++) strings[i] = onnx_text(random_bits(state, 1) ? "1" : "0");
    return;
  }
  float *numbers = onnx_alloc(ctx, count, sizeof *numbers);
  if (!numbers) return;
  int is_float = onnx_is_float(value->type);
  for (size_t i = 0; i < count; i++) {
    numbers[i] = is_float ? random_real(state) : random_integer(state);
  }
  onnx_convert(value->type, value->data, ONNX_FLOAT, numbers, count);
}

static onnx_array shape_for(const onnx_feed *input, const port_index *shapes, int64_t open_size) {
  onnx_array value = input->value;
  const onnx_feed *given = find_port(shapes, onnx_text(input->name));
  if (given) {
    value = given->value;
    value.type = input->value.type;
  }
  for (int32_t axis = 0; axis < value.rank; axis++) {
    if (value.dims[axis] < 0) value.dims[axis] = axis == 0 ? 1 : open_size;
  }
  return value;
}

void add_random_feeds(onnx_context *ctx, port_list inputs, port_list shapes, int64_t open_size,
                      feed_list *feeds) {
  uint64_t state = 1;
  const port_index given_shapes = index_ports(ctx, shapes);
  if (!onnx_reserve(ctx, feeds, inputs.count, sizeof *feeds->data)) return;
  for (size_t i = 0; i < inputs.count; i++) {
    const onnx_feed *input = &inputs.data[i];
    onnx_array value = shape_for(input, &given_shapes, open_size);
    int64_t count = onnx_array_count(&value);
    if (count < 0 || count > MAX_RANDOM_ELEMENTS || value.type == ONNX_UNDEFINED) {
      onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "input '%s' cannot be made up: give it in a file",
                input->name);
      break;
    }
    fill_randomly(ctx, &value, &state);
    add_feed(ctx, feeds, input->name, &value);
  }
  merge_repeated_feeds(ctx, feeds);
}
