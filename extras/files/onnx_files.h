/* Models on a file system: mapped files, external data, and saves that lose nothing.
 * Paths are UTF-8 everywhere, and "-" is standard input or output. All functions are operations.
 * SPDX-License-Identifier: MIT */
#ifndef ONNXC_FILES_H
#define ONNXC_FILES_H

#include "onnx.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Maps a file, or reads it if it cannot be mapped. The bytes last as long as the context's memory.
 */
ONNX_LINKAGE int onnx_map_file(onnx_context *ctx, const char *path, onnx_string *bytes);
/* Writes a file whole or not at all. */
ONNX_LINKAGE int onnx_write_file(onnx_context *ctx, const char *path, const void *data,
                                 size_t size);

typedef struct onnx_open_options {
  uint32_t skip_external; /* Do not load external data. */
  uint32_t trust_links;   /* Follow links to external data, as a Hugging Face cache needs. */
} onnx_open_options;

/* Maps and decodes a model, and maps its external data into each tensor's external_bytes. That data
 * must lie within the model's folder. If the file is not a model, the message says what it is. */
ONNX_LINKAGE int onnx_open_model(onnx_context *ctx, const char *path,
                                 const onnx_open_options *options, onnx_model **model);

enum {
  ONNX_WEIGHTS_AS_THEY_ARE, /* A model of 2 GiB or more gets external weights anyway. */
  ONNX_WEIGHTS_INLINE,
  ONNX_WEIGHTS_EXTERNAL /* Weights of 1 KiB or more go to a file named like MODEL.data. */
};

typedef struct onnx_store_options {
  uint32_t weights;
  const char *source; /* the path of another model whose external data must not be replaced */
  void (*progress)(void *user, uint64_t done, uint64_t total); /* in bytes of external data */
  void *user;
} onnx_store_options;

/* Saves a model with its external data. If that succeeds, the tensors are updated to say where
 * their data now is. At every moment `path` holds either the old model or the new one, each with
 * its own weights. A data file is replaced only if the old model at `path` used it. Otherwise the
 * data gets another name. */
ONNX_LINKAGE int onnx_store_model(onnx_context *ctx, onnx_model *model, const char *path,
                                  const onnx_store_options *options);

#ifdef __cplusplus
}
#endif
#endif
