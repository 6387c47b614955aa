/* Whole operations on tensors that broadcast. The nest has the steps of the inputs, in their order,
 * and `y` is written from start to end. It may equal an input of its own type and shape.
 * Not public. */
#ifndef ONNXC_KERNELS_SMALL_COMBINE_H
#define ONNXC_KERNELS_SMALL_COMBINE_H

#include "../binary.h"
#include "integers.h"
#include "nest.h"

typedef struct {
  void (*function)(const onnxi_binary_params *params, const float *a, const float *b, float *y);
  float low; /* Only a sum is clamped between these bounds. */
  float high;
} onnxi_float_operation;

/* In the nest's row, each step must be 0 or 1, and not both 0. */
ONNX_LINKAGE void onnxi_broadcast_floats(const onnxi_float_operation *operation,
                                         const onnxi_nest *nest, const float *a, const float *b,
                                         float *y);
/* This is onnxi_pow_floats without its doubles. */
ONNX_LINKAGE onnxi_binary_floats onnxi_powf_floats;

ONNX_LINKAGE void onnxi_broadcast_integers(const onnxi_integer_operation *operation,
                                           const onnxi_nest *nest, const void *a, const void *b,
                                           void *y);

/* A comparison holds for a set of these outcomes. NaN has none of them. */
enum { ONNXI_IF_LESS = 1, ONNXI_IF_EQUAL = 2, ONNXI_IF_GREATER = 4 };

ONNX_LINKAGE void onnxi_compare_floats(const onnxi_nest *nest, int outcomes, const float *a,
                                       const float *b, uint8_t *y);
ONNX_LINKAGE void onnxi_compare_integers(const onnxi_integer_type *type, const onnxi_nest *nest,
                                         int outcomes, const void *a, const void *b, uint8_t *y);

/* Copies the element of `a` where the condition holds, and that of `b` elsewhere. */
ONNX_LINKAGE void onnxi_select_elements(const onnxi_nest *nest, size_t element_size,
                                        const uint8_t *condition, const void *a, const void *b,
                                        void *y);

#endif
