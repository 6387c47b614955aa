/* Runs an embedded model on one test input, in a buffer of the size that the host gave. */
#include "board.h"
#include "onnx_session.h"

#include <math.h>

extern const unsigned char model_data[], test_data_input[], test_data_output[];
extern const size_t model_size, test_size_input, test_size_output;
const onnx_operator *model_operators(size_t index);

static const onnx_array *test_array(onnx_context *ctx, const unsigned char *data, size_t size) {
  onnx_tensor *tensor;
  return onnx_decode_tensor(ctx, data, size, &tensor) ? NULL : onnx_array_from_tensor(ctx, tensor);
}

static int is_in_flash(const void *pointer) { return pointer && (uintptr_t)pointer < 0x20000000; }

static float element(const onnx_array *array, int64_t index) {
  if (array->type == ONNX_INT8) return ((const int8_t *)array->data)[index];
  return ((const float *)array->data)[index];
}

/* TOLERANCE is a share of the largest float, or a number of steps of an int8. */
static int agrees(const onnx_array *got, const onnx_array *expected) {
  int64_t count = onnx_array_count(expected);
  float largest = 0;
  for (int64_t i = 0; i < count; i++) largest = fmaxf(largest, fabsf(element(expected, i)));
  float allowed = expected->type == ONNX_INT8 ? TOLERANCE : TOLERANCE * largest;
  for (int64_t i = 0; i < count; i++) {
    int is_near = fabsf(element(got, i) - element(expected, i)) <= allowed;
    if (!is_near) return 0;
  }
  return 1;
}

int firmware(void) {
  static char memory[131072], buffer[SESSION_BYTES];
  onnx_context *ctx = onnx_create(&(onnx_options){.buffer = memory, .buffer_size = sizeof memory});
  onnx_session_options options = {
      .config = {.buffer = buffer, .buffer_size = sizeof buffer, .built_in = model_operators}};
  onnx_status status;
  onnx_model *model;
  size_t count;
  if (onnx_decode_model(ctx, model_data, model_size, &model)) return complain(onnx_message(ctx));
  for (size_t i = 0; i < model->graph->initializer.count; i++)
    if (!is_in_flash(onnx_view_tensor(model->graph->initializer.data[i])))
      return complain("a weight cannot be used in place");
  onnx_session *session = onnx_session_create_with(onnx_static_factory(), model, &options, &status);
  const onnx_array *input = test_array(ctx, test_data_input, test_size_input),
                   *expected = test_array(ctx, test_data_output, test_size_output), *got;
  if (!session || !input || !expected)
    return complain(session ? onnx_message(ctx) : status.message);
  onnx_feed feed = {onnx_session_inputs(session, &count)->name, *input};
  if (onnx_session_run(session, &feed, 1, &onnx_session_outputs(session, &count)->name, 1, &got,
                       &status))
    return complain(status.message);
  report("ram", onnx_peak_memory(ctx) + sizeof buffer);

  if (got->type != expected->type || onnx_array_count(got) != onnx_array_count(expected))
    return complain("the output has another type or shape");
  return agrees(got, expected) ? 0 : complain("the output differs");
}
