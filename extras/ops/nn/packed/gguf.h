/* The block formats of GGUF that DequantizePacked names. Not public. */
#ifndef ONNXC_OPS_GGUF_H
#define ONNXC_OPS_GGUF_H

#include "../../onnx_ops.h"

enum { ONNXI_GGUF_MAX_ELEMENTS = 256 };

typedef struct {
  const char *name;
  uint16_t elements; /* This and the next are those of one block. */
  uint16_t bytes;
  void (*decode)(const uint8_t *block, float *y);
} onnxi_gguf_format;

/* Returns null for a name that is no format. */
ONNX_LINKAGE const onnxi_gguf_format *onnxi_find_gguf_format(onnx_string name);

#endif
