/* What the libFuzzer targets share. tools/fuzz.mk builds and runs them. */
#ifndef FUZZ_H
#define FUZZ_H

#include "onnx_ops.h"

#include <stdlib.h>
#include <string.h>

/* Ends the run as a finding, with `detail` as its reason. */
#define ENSURE(condition, detail)                                                                  \
  ((condition)                                                                                     \
       ? (void)0                                                                                   \
       : ((void)fprintf(stderr, "%s:%d: false: %s: %s\n", __FILE__, __LINE__, #condition, detail), \
          abort()))

enum { FUZZ_MAX_NODES = 2000 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A block for each allocation lets the sanitizer see their bounds. */
static inline onnx_context *fuzz_context(void) {
  return onnx_create(&(onnx_options){.block_size = 1, .max_memory = 64 << 20});
}

/* mutate.c. Decodes a model and gives each tensor's bytes a block of their own; null if it is bad.
 */
onnx_model *fuzz_model(onnx_context *ctx, const uint8_t *data, size_t size);

#endif
