/* Compares a computed value with the expected one: floats and 8-bit integers within a tolerance,
 * the rest exactly. */
#include "data.h"

#include <math.h>
#include <string.h>

/* This many packed elements fill as many bytes as one has bits. */
enum { PACKED_GROUP = 8 };

double number_at(const onnx_array *array, size_t index) {
  const char *bytes = array->data;
  if (array->type == ONNX_FLOAT) {
    float number;
    memcpy(&number, bytes + index * sizeof number, sizeof number);
    return (double)number;
  }
  size_t bits = (size_t)onnx_data_type_bits(array->type);
  double numbers[PACKED_GROUP];
  if (bits >= 8) {
    onnx_convert(ONNX_DOUBLE, numbers, array->type, bytes + index * (bits / 8), 1);
    return numbers[0];
  }
  size_t in_group = index % PACKED_GROUP;
  const char *group = bytes + index / PACKED_GROUP * bits;
  onnx_convert(ONNX_DOUBLE, numbers, array->type, group, in_group + 1);
  return numbers[in_group];
}

/* ---- The tolerance for a network ---- */

static void look_for_low_precision(onnx_context *ctx, onnx_graph *graph, void *user) {
  int *found = user;
  (void)ctx;
  for (size_t i = 0; i < graph->initializer.count; i++) {
    if (graph->initializer.data[i]->data_type == ONNX_FLOAT16) *found = 1;
  }
  for (size_t i = 0; i < graph->node.count; i++) {
    onnx_string op_type = graph->node.data[i]->op_type;
    if (onnx_is(op_type, "QuantizeLinear") || onnx_is(op_type, "DynamicQuantizeLinear")) *found = 1;
  }
}

double rounding_share(onnx_context *ctx, onnx_model *model) {
  int has_low_precision = 0;
  onnx_visit_graphs(ctx, model->graph, look_for_low_precision, &has_low_precision);
  return has_low_precision ? 3e-2 : 1e-3;
}

enum { NETWORK_STEPS = 8, STEPS_AFTER_SOFTMAX = 48 };

double rounding_steps(const onnx_model *model) {
  int quantizes = 0;
  int has_softmax = 0;
  for (size_t i = 0; i < model->graph->node.count; i++) {
    onnx_string op_type = model->graph->node.data[i]->op_type;
    if (onnx_is(op_type, "QuantizeLinear") || onnx_is(op_type, "QLinearConv")) quantizes = 1;
    if (onnx_is(op_type, "Softmax") || onnx_is(op_type, "QLinearSoftmax")) has_softmax = 1;
  }
  if (!quantizes) return 0;
  return has_softmax ? STEPS_AFTER_SOFTMAX : NETWORK_STEPS;
}

/* ---- Comparing ---- */

typedef struct {
  const onnx_array *got;
  const onnx_array *expected;
  tolerance *within;
  int is_float;
  double largest_expected; /* The largest finite magnitude, if the tensors hold floats. */
} tensor_comparison;

static double largest_finite_magnitude(const onnx_array *tensor) {
  size_t count = (size_t)onnx_array_count(tensor);
  double largest = 0;
  for (size_t i = 0; i < count; i++) {
    double x = number_at(tensor, i);
    if (isfinite(x)) largest = fmax(largest, fabs(x));
  }
  return largest;
}

static int steps_agree(tolerance *within, double difference) {
  if (difference <= within->absolute) return 1;
  int is_within_steps = difference <= within->absolute + within->steps;
  if (is_within_steps) within->within_steps_only++;
  return is_within_steps;
}

static int numbers_agree(const tensor_comparison *comparison, double got, double expected) {
  tolerance *within = comparison->within;
  if (got == expected || (isnan(got) && isnan(expected))) return 1;
  double difference = fabs(got - expected);
  within->largest_difference = fmax(within->largest_difference, difference);
  int32_t type = comparison->got->type;
  if (type == ONNX_INT8 || type == ONNX_UINT8) return steps_agree(within, difference);
  if (!comparison->is_float || !isfinite(expected)) return 0;
  double relative = within->relative;
  if (type == ONNX_BFLOAT16) relative = fmax(relative, within->bfloat16_relative);
  double allowed = within->absolute + relative * fabs(expected);
  if (difference <= allowed) return 1;
  int is_within_share = difference <= allowed + within->share * comparison->largest_expected;
  if (is_within_share) {
    within->within_share_only++;
    return 1;
  }
  int is_within_steps = difference <= allowed + within->steps * within->scale;
  if (is_within_steps) within->within_steps_only++;
  return is_within_steps;
}

static int elements_agree(const tensor_comparison *comparison, size_t index) {
  const onnx_array *got = comparison->got;
  const onnx_array *expected = comparison->expected;
  if (got->type == ONNX_STRING) {
    const onnx_string *got_strings = got->data;
    const onnx_string *expected_strings = expected->data;
    return onnx_same(got_strings[index], expected_strings[index]);
  }
  /* A double holds neither every wide integer nor a complex number, so their bytes are compared. */
  size_t size = (size_t)onnx_data_type_bits(got->type) / 8;
  if (size > 1 && !comparison->is_float) {
    size_t offset = index * size;
    return memcmp((const char *)got->data + offset, (const char *)expected->data + offset, size) ==
           0;
  }
  return numbers_agree(comparison, number_at(got, index), number_at(expected, index));
}

/* The tensors have the same type and shape. */
static void compare_tensors(onnx_context *ctx, const onnx_array *got, const onnx_array *expected,
                            tolerance *within) {
  size_t size = onnx_array_bytes(got);
  if (size == 0 || memcmp(got->data, expected->data, size) == 0) return;
  tensor_comparison comparison = {got, expected, within, onnx_is_float(got->type), 0};
  if (comparison.is_float) comparison.largest_expected = largest_finite_magnitude(expected);

  size_t count = (size_t)onnx_array_count(got);
  size_t wrong = 0;
  size_t first_wrong = 0;
  for (size_t i = 0; i < count; i++) {
    if (elements_agree(&comparison, i)) continue;
    if (wrong == 0) first_wrong = i;
    wrong++;
  }
  if (wrong == 0) return;

  char detail[MAX_DESCRIPTION] = "is the first";
  if (got->type != ONNX_STRING) {
    (void)snprintf(detail, sizeof detail, "is %.9g, not %.9g", number_at(got, first_wrong),
                   number_at(expected, first_wrong));
  }
  onnx_fail(ctx, ONNX_ERROR_INVALID, "%zu of %zu values differ; number %zu %s", wrong, count,
            first_wrong, detail);
}

static void compare_items(onnx_context *ctx, const onnx_array *got, const onnx_array *expected,
                          tolerance *within) {
  if (got->count != expected->count) {
    onnx_fail(ctx, ONNX_ERROR_INVALID, "it has %lld items, not %lld", (long long)got->count,
              (long long)expected->count);
    return;
  }
  for (int64_t i = 0; i < got->count; i++) {
    compare_values(ctx, got->items[i], expected->items[i], within);
  }
}

void compare_values(onnx_context *ctx, const onnx_array *got, const onnx_array *expected,
                    tolerance *within) {
  if (onnx_failed(ctx)) return;
  char got_type[MAX_DESCRIPTION];
  char expected_type[MAX_DESCRIPTION];
  onnx_describe_array(got, got_type, sizeof got_type);
  onnx_describe_array(expected, expected_type, sizeof expected_type);
  int is_tensor = got->kind == ONNX_IS_TENSOR;
  if (got->kind != expected->kind || (is_tensor && strcmp(got_type, expected_type) != 0)) {
    onnx_fail(ctx, ONNX_ERROR_INVALID, "it is %s, not %s", got_type, expected_type);
  } else if (is_tensor) {
    compare_tensors(ctx, got, expected, within);
  } else if (got->kind != ONNX_IS_NOTHING) {
    compare_items(ctx, got, expected, within);
  }
}
