/* Functions that combine the elements of two tensors, or select between them. Not public.
 * The caller resolves broadcasting into runs, in which each operand either advances or stays. */
#ifndef ONNXC_KERNELS_BINARY_H
#define ONNXC_KERNELS_BINARY_H

#include "unary.h"

/* ---- Loops over floats. `y` may equal an operand that advances ---- */

typedef struct {
  size_t count;   /* This must not be 0. */
  int a_advances; /* If it is 0, the operand's first element serves for all. */
  int b_advances; /* One of the two must advance. */
  float low;      /* Only a sum is clamped between these bounds. */
  float high;
} onnxi_binary_params;

typedef void onnxi_binary_floats(const onnxi_binary_params *params, const float *a, const float *b,
                                 float *y);

ONNX_LINKAGE onnxi_binary_floats onnxi_add_floats;
ONNX_LINKAGE onnxi_binary_floats onnxi_sub_floats;
ONNX_LINKAGE onnxi_binary_floats onnxi_mul_floats;
ONNX_LINKAGE onnxi_binary_floats onnxi_div_floats;
ONNX_LINKAGE onnxi_binary_floats onnxi_pow_floats;
ONNX_LINKAGE onnxi_binary_floats onnxi_prelu_floats;
/* A NaN in either operand is the result. */
ONNX_LINKAGE onnxi_binary_floats onnxi_max_floats;
ONNX_LINKAGE onnxi_binary_floats onnxi_min_floats;

/* ---- One pair of doubles ---- */

typedef double onnxi_binary_double(double a, double b);

ONNX_LINKAGE onnxi_binary_double onnxi_add_double;
ONNX_LINKAGE onnxi_binary_double onnxi_sub_double;
ONNX_LINKAGE onnxi_binary_double onnxi_mul_double;
ONNX_LINKAGE onnxi_binary_double onnxi_div_double;
ONNX_LINKAGE onnxi_binary_double onnxi_prelu_double;
ONNX_LINKAGE onnxi_binary_double onnxi_max_double;
ONNX_LINKAGE onnxi_binary_double onnxi_min_double;
/* The remainder has the sign of `b`, even if it is zero. */
ONNX_LINKAGE onnxi_binary_double onnxi_mod_double;

/* ---- One pair of integers, with `sign_bit` as in unary.h. A divisor must not be zero ---- */

/* The quotient is rounded toward zero. */
ONNX_LINKAGE uint64_t onnxi_div_integer(uint64_t a, uint64_t b, uint64_t sign_bit);
/* The first remainder has the sign of `a`, and the second has that of `b`. */
ONNX_LINKAGE uint64_t onnxi_fmod_integer(uint64_t a, uint64_t b, uint64_t sign_bit);
ONNX_LINKAGE uint64_t onnxi_mod_integer(uint64_t a, uint64_t b, uint64_t sign_bit);
/* `sign_bit` is that of the exponent. */
ONNX_LINKAGE uint64_t onnxi_pow_integer(uint64_t base, uint64_t exponent, uint64_t sign_bit);

/* ---- Where ---- */

typedef struct {
  size_t count;
  size_t element_size;   /* This is in bytes. */
  size_t condition_step; /* The steps are in elements, and are 0 for an operand that stays. */
  size_t a_step;
  size_t b_step;
} onnxi_where_params;

/* Copies the element of `a` where the condition holds, and that of `b` elsewhere. */
ONNX_LINKAGE void onnxi_where(const onnxi_where_params *params, const uint8_t *condition,
                              const void *a, const void *b, void *y);

#endif
