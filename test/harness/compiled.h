/* Compiling a model in one line of a test. */
#ifndef TEST_COMPILED_H
#define TEST_COMPILED_H

#include "onnx_compile.h"
#include "test.h"

/* Compiles a model, builds the code with the host's `cc`, and runs it on seeded inputs in an arena
 * of rubbish. The test fails unless every output is within `tolerance` of a session's. Floats are
 * drawn from -1 to 1, 8-bit integers from their whole range, and other integers from 0 and 1.
 * It gives the layers' kernels without their prefix, as "conv_int8 lookup", or the refusals. */
const char *compiled_model(onnx_context *ctx, const onnx_model *model, double tolerance);
/* Does the same for a model in the notation of test.h, which declares its outputs with `out`. */
const char *compiled(onnx_context *ctx, const char *text, double tolerance);

#endif
