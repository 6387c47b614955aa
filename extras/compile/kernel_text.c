/* The kernels that generated code can carry, in the tables of writer.h.
 * Written by tools/kernel_text.py from extras/ops/kernels: do not edit. */
/* clang-format off */
#include "kernel_text.h"
#include "writer.h"

#include <math.h>

static const char *const carried_headers[] = {
  "math.h",
  "stddef.h",
  "stdint.h",
  "string.h",
  NULL};

static const char *const carried_lines[] = {
  "/* A block is a row of numbers: where it starts in the target and in the source, and then its axes",
  " * from the outermost. An axis is a count, and a step in each. All are in elements. */",
  "enum { ONNXI_TABLE_TO, ONNXI_TABLE_FROM, ONNXI_TABLE_AXES };",
  "enum { ONNXI_TABLE_COUNT, ONNXI_TABLE_TO_STEP, ONNXI_TABLE_FROM_STEP, ONNXI_TABLE_AXIS_WIDTH };",
  "typedef struct {",
  "  const int32_t *blocks;",
  "  size_t count;",
  "  size_t rank; /* Every block has this many axes. */",
  "  size_t element_size;",
  "} onnxi_copy_table_params;",
  "/* This is memcpy, but the sizes of common elements cost no call. */",
  "static inline void onnxi_copy_run(char *to, const char *from, size_t size) {",
  "  if (size == 4)",
  "    memcpy(to, from, 4);",
  "  else if (size == 8)",
  "    memcpy(to, from, 8);",
  "  else if (size == 1)",
  "    *to = *from;",
  "  else",
  "    memcpy(to, from, size);",
  "}",
  "/* The integer q stands for (q - zero_point) * scale. */",
  "typedef struct {",
  "  float scale;",
  "  int32_t zero_point;",
  "  int is_signed;",
  "} onnxi_quantization;",
  "static inline int32_t onnxi_lowest_quantized(int is_signed) { return is_signed ? INT8_MIN : 0; }",
  "static inline int32_t onnxi_highest_quantized(int is_signed) {",
  "  return is_signed ? INT8_MAX : UINT8_MAX;",
  "}",
  "/* Gives the integer that a stored byte holds. */",
  "static inline int32_t onnxi_byte_value(uint8_t byte, int is_signed) {",
  "  int32_t lowest = onnxi_lowest_quantized(is_signed);",
  "  return (byte ^ -lowest) + lowest;",
  "}",
  "/* The recursion is as deep as the rank, and so at most ONNXI_TABLE_MAX_RANK. */",
  "static void copy_table_axes(const int32_t *axes, size_t rank, size_t size, const char *from,",
  "                            char *to) {",
  "  ptrdiff_t count = axes[ONNXI_TABLE_COUNT];",
  "  ptrdiff_t to_step = axes[ONNXI_TABLE_TO_STEP] * (ptrdiff_t)size;",
  "  ptrdiff_t from_step = axes[ONNXI_TABLE_FROM_STEP] * (ptrdiff_t)size;",
  "  if (rank > 1) {",
  "    const int32_t *inner = axes + ONNXI_TABLE_AXIS_WIDTH;",
  "    for (ptrdiff_t i = 0; i < count; i++)",
  "      copy_table_axes(inner, rank - 1, size, from + i * from_step, to + i * to_step);",
  "  } else if (to_step == (ptrdiff_t)size && from_step == (ptrdiff_t)size) {",
  "    memcpy(to, from, (size_t)count * size);",
  "  } else if (size == 1) {",
  "    for (ptrdiff_t i = 0; i < count; i++) to[i * to_step] = from[i * from_step];",
  "  } else {",
  "    for (ptrdiff_t i = 0; i < count; i++)",
  "      onnxi_copy_run(to + i * to_step, from + i * from_step, size);",
  "  }",
  "}",
  "static ONNXI_LAYER void onnxi_copy_table(const onnxi_copy_table_params *params, const void *x,",
  "                                         void *y) {",
  "  size_t size = params->element_size;",
  "  size_t width = ONNXI_TABLE_AXES + params->rank * ONNXI_TABLE_AXIS_WIDTH;",
  "  for (size_t i = 0; i < params->count; i++) {",
  "    const int32_t *block = params->blocks + i * width;",
  "    const char *from = (const char *)x + (size_t)block[ONNXI_TABLE_FROM] * size;",
  "    char *to = (char *)y + (size_t)block[ONNXI_TABLE_TO] * size;",
  "    if (params->rank)",
  "      copy_table_axes(block + ONNXI_TABLE_AXES, params->rank, size, from, to);",
  "    else",
  "      onnxi_copy_run(to, from, size);",
  "  }",
  "}",
  "/* The value must be small. This needs no libm, and fast math cannot simplify it away. */",
  "static int32_t round_half_to_even(float value) {",
  "  int32_t whole = (int32_t)value;",
  "  float rest = value - (float)whole;",
  "  int is_odd = whole % 2 != 0;",
  "  if (rest > 0.5F || (rest == 0.5F && is_odd)) return whole + 1;",
  "  if (rest < -0.5F || (rest == -0.5F && is_odd)) return whole - 1;",
  "  return whole;",
  "}",
  "/* Rounds to the nearest integer, ties to even, and saturates. NaN gives the lowest. */",
  "static ONNXI_LAYER void onnxi_quantize_floats(const onnxi_quantization *params, const float *x,",
  "                                              uint8_t *y, size_t count) {",
  "  float scale = params->scale;",
  "  int32_t zero_point = params->zero_point;",
  "  float low = (float)(onnxi_lowest_quantized(params->is_signed) - zero_point);",
  "  float high = (float)(onnxi_highest_quantized(params->is_signed) - zero_point);",
  "  for (size_t i = 0; i < count; i++) {",
  "    float steps = x[i] / scale;",
  "    if (!(steps > low)) steps = low;",
  "    if (steps > high) steps = high;",
  "    y[i] = (uint8_t)(round_half_to_even(steps) + zero_point);",
  "  }",
  "}",
  "static ONNXI_LAYER void onnxi_dequantize_bytes(const onnxi_quantization *params, const uint8_t *x,",
  "                                               float *y, size_t count) {",
  "  onnxi_quantization quantization = *params;",
  "  for (size_t i = 0; i < count; i++) {",
  "    int32_t steps = onnxi_byte_value(x[i], quantization.is_signed) - quantization.zero_point;",
  "    y[i] = (float)steps * quantization.scale;",
  "  }",
  "}",
  "/* A table has an entry for each byte. */",
  "static ONNXI_LAYER void onnxi_look_up_bytes(const uint8_t *table, const uint8_t *x, uint8_t *y,",
  "                                            size_t count) {",
  "  for (size_t i = 0; i < count; i++) y[i] = table[x[i]];",
  "}",
  "static ONNXI_LAYER void onnxi_look_up_floats(const float *table, const uint8_t *x, float *y,",
  "                                             size_t count) {",
  "  for (size_t i = 0; i < count; i++) y[i] = table[x[i]];",
  "}",
  NULL};

static const uint16_t carried_needs[] = {
  5,
  1, 3,
  0, 1, 2, 3, 8,
  4, 5, 6, 10,
  4, 7,
  0};

static const onnxi_c_definition carried_definitions[] = {
  {NULL, 0, 3, 0, 0, 0},
  {NULL, 3, 1, 0, 0, 0},
  {NULL, 4, 6, 0, 0, 0},
  {"onnxi_copy_run", 10, 11, 0, 0, 0},
  {NULL, 21, 6, 0, 0, 0},
  {"onnxi_lowest_quantized", 27, 1, 0, 0, 0},
  {"onnxi_highest_quantized", 28, 3, 0, 0, 0},
  {"onnxi_byte_value", 31, 5, 0, 1, 0},
  {"copy_table_axes", 36, 19, 1, 2, 0},
  {"onnxi_copy_table", 55, 14, 3, 5, 0},
  {"round_half_to_even", 69, 9, 8, 0, 0},
  {"onnxi_quantize_floats", 78, 14, 8, 4, 0},
  {"onnxi_dequantize_bytes", 92, 8, 12, 2, 0},
  {"onnxi_look_up_bytes", 100, 5, 14, 0, 0},
  {"onnxi_look_up_floats", 105, 4, 14, 0, 0},
  {NULL, 0, 0, 0, 0, 0}};

static const onnxi_c_member carried_members[] = {
  {"blocks", 2, offsetof(onnxi_copy_table_params, blocks)},
  {"count", 4, offsetof(onnxi_copy_table_params, count)},
  {"rank", 4, offsetof(onnxi_copy_table_params, rank)},
  {"element_size", 4, offsetof(onnxi_copy_table_params, element_size)},
  {"params", 0, 0},
  {"x", 5, 0},
  {"y", 7, 0},
  {"scale", 10, offsetof(onnxi_quantization, scale)},
  {"zero_point", 3, offsetof(onnxi_quantization, zero_point)},
  {"is_signed", 11, offsetof(onnxi_quantization, is_signed)},
  {"params", 8, 0},
  {"x", 12, 0},
  {"y", 14, 0},
  {"count", 4, 0},
  {"table", 12, 0},
  {"x", 12, 0},
  {"y", 15, 0},
  {"count", 4, 0},
  {"table", 16, 0},
  {"x", 12, 0},
  {"y", 14, 0},
  {"count", 4, 0},
  {"params", 8, 0},
  {"x", 16, 0},
  {"y", 15, 0},
  {"count", 4, 0},
  {NULL, 0, 0}};

static const onnxi_c_type carried_types[] = {
  {"const onnxi_copy_table_params *", ONNXI_C_POINTER, sizeof(const onnxi_copy_table_params *), 1, ONNXI_NO_DEFINITION, 0, 0},
  {"onnxi_copy_table_params", ONNXI_C_STRUCT, sizeof(onnxi_copy_table_params), 0, 2, 0, 4},
  {"const int32_t *", ONNXI_C_POINTER, sizeof(const int32_t *), 3, ONNXI_NO_DEFINITION, 0, 0},
  {"int32_t", ONNXI_C_SIGNED, sizeof(int32_t), 0, ONNXI_NO_DEFINITION, 0, 0},
  {"size_t", ONNXI_C_SIZE, sizeof(size_t), 0, ONNXI_NO_DEFINITION, 0, 0},
  {"const void *", ONNXI_C_POINTER, sizeof(const void *), 6, ONNXI_NO_DEFINITION, 0, 0},
  {"void", ONNXI_C_VOID, 1, 0, ONNXI_NO_DEFINITION, 0, 0},
  {"void *", ONNXI_C_POINTER, sizeof(void *), 6, ONNXI_NO_DEFINITION, 0, 0},
  {"const onnxi_quantization *", ONNXI_C_POINTER, sizeof(const onnxi_quantization *), 9, ONNXI_NO_DEFINITION, 0, 0},
  {"onnxi_quantization", ONNXI_C_STRUCT, sizeof(onnxi_quantization), 0, 4, 7, 3},
  {"float", ONNXI_C_REAL, sizeof(float), 0, ONNXI_NO_DEFINITION, 0, 0},
  {"int", ONNXI_C_SIGNED, sizeof(int), 0, ONNXI_NO_DEFINITION, 0, 0},
  {"const uint8_t *", ONNXI_C_POINTER, sizeof(const uint8_t *), 13, ONNXI_NO_DEFINITION, 0, 0},
  {"uint8_t", ONNXI_C_UNSIGNED, sizeof(uint8_t), 0, ONNXI_NO_DEFINITION, 0, 0},
  {"float *", ONNXI_C_POINTER, sizeof(float *), 10, ONNXI_NO_DEFINITION, 0, 0},
  {"uint8_t *", ONNXI_C_POINTER, sizeof(uint8_t *), 13, ONNXI_NO_DEFINITION, 0, 0},
  {"const float *", ONNXI_C_POINTER, sizeof(const float *), 10, ONNXI_NO_DEFINITION, 0, 0},
  {NULL, ONNXI_C_VOID, 0, 0, 0, 0, 0}};

static const onnxi_c_kernel carried_kernels[] = {
  {"onnxi_copy_table", 9, 0, 4, 3},
  {"onnxi_dequantize_bytes", 12, 0, 10, 4},
  {"onnxi_look_up_bytes", 13, 0, 14, 4},
  {"onnxi_look_up_floats", 14, 0, 18, 4},
  {"onnxi_quantize_floats", 11, 0, 22, 4},
  {NULL, 0, 0, 0, 0}};

static const onnxi_c_function carried_functions[] = {
  {NULL, NULL, 0}};

const onnxi_kernel_tables *onnxi_carried(void) {
  static const onnxi_kernel_tables tables = {
    carried_headers, carried_lines, carried_needs, carried_definitions, 15,
    carried_members, carried_types, carried_kernels, carried_functions};
  return &tables;
}

onnxi_layer *onnxi_emit_copy_table(onnxi_compiler *compiler, const onnxi_copy_table_params *params, const void *x, void *y) {
  const void *const passed[] = {&params, &x, &y};
  return onnxi_record_call(compiler, &carried_kernels[0], passed);
}

onnxi_layer *onnxi_emit_dequantize_bytes(onnxi_compiler *compiler, const onnxi_quantization *params, const uint8_t *x, float *y, size_t count) {
  const void *const passed[] = {&params, &x, &y, &count};
  return onnxi_record_call(compiler, &carried_kernels[1], passed);
}

onnxi_layer *onnxi_emit_look_up_bytes(onnxi_compiler *compiler, const uint8_t *table, const uint8_t *x, uint8_t *y, size_t count) {
  const void *const passed[] = {&table, &x, &y, &count};
  return onnxi_record_call(compiler, &carried_kernels[2], passed);
}

onnxi_layer *onnxi_emit_look_up_floats(onnxi_compiler *compiler, const float *table, const uint8_t *x, float *y, size_t count) {
  const void *const passed[] = {&table, &x, &y, &count};
  return onnxi_record_call(compiler, &carried_kernels[3], passed);
}

onnxi_layer *onnxi_emit_quantize_floats(onnxi_compiler *compiler, const onnxi_quantization *params, const float *x, uint8_t *y, size_t count) {
  const void *const passed[] = {&params, &x, &y, &count};
  return onnxi_record_call(compiler, &carried_kernels[4], passed);
}

/* clang-format on */
