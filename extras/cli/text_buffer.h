/* Text or bytes that grow in a context. A buffer starts as zeros, and its functions are builders.
 */
#ifndef ONNXC_CLI_TEXT_BUFFER_H
#define ONNXC_CLI_TEXT_BUFFER_H

#include "onnx.h"

typedef ONNX_LIST(char) text_buffer;

/* Appends a piece of under 128 bytes. Use append_string for anything that may be longer. */
void append(onnx_context *ctx, text_buffer *text, const char *format, ...) ONNX_PRINTF(3, 4);
void append_string(onnx_context *ctx, text_buffer *text, onnx_string string);
/* Each appends an encoded protobuf field. */
void append_varint_field(onnx_context *ctx, text_buffer *message, uint32_t number, uint64_t value);
void append_bytes_field(onnx_context *ctx, text_buffer *message, uint32_t number,
                        onnx_string bytes);
/* The result's `data` is never null, and a NUL follows it. */
onnx_string contents(const text_buffer *text);

/* Like onnx_next_field, but also gives the whole field as it is encoded, to append unchanged. */
int next_encoded_field(onnx_string *cursor, onnx_field *field, onnx_string *encoded);

/* A terminated copy. It is "" after a failure. */
const char *c_string(onnx_context *ctx, onnx_string string);
const char *join_path(onnx_context *ctx, const char *folder, const char *name);

#endif
