/* What the files that write C share. Not public.
 *
 * kernel_text.c describes the kernels, record.c keeps the arguments of their calls, text.c spells
 * names and numbers, values.c spells arguments, and header.c and source.c write the two files. */
#ifndef ONNXC_WRITER_H
#define ONNXC_WRITER_H

#include "compiler.h"

/* ---- The kernels' source, as tables whose rows refer to each other by index ---- */

enum { ONNXI_NO_DEFINITION = UINT16_MAX };

/* A top-level definition with its comments. The table is in an order that compiles. */
typedef struct {
  const char *object; /* The name of a function or of a table, and null for anything else. */
  uint32_t first_line;
  uint32_t line_count;
  uint32_t first_need;
  uint32_t need_count;
  int is_conditional; /* Whether it has an #if, so that a target may not use all that it needs. */
} onnxi_c_definition;

typedef enum {
  ONNXI_C_VOID,
  ONNXI_C_SIGNED,
  ONNXI_C_UNSIGNED,
  ONNXI_C_SIZE, /* size_t, whose width differs between the host and the target */
  ONNXI_C_REAL,
  ONNXI_C_ENUM,
  ONNXI_C_STRUCT,
  ONNXI_C_ARRAY,
  ONNXI_C_POINTER,
  ONNXI_C_FUNCTION /* a pointer to a function */
} onnxi_c_kind;

/* A field of a struct, a parameter of a kernel, or an enumerator. */
typedef struct {
  const char *name;
  uint16_t type;
  ptrdiff_t offset; /* For an enumerator this is its value. */
} onnxi_c_member;

typedef struct {
  const char *name; /* As a cast spells it. */
  onnxi_c_kind kind;
  size_t size;     /* On the host. */
  uint16_t target; /* What a pointer points to, or the element of an array. */
  uint16_t definition;
  uint16_t first_member;
  uint16_t member_count;
} onnxi_c_type;

typedef struct {
  const char *name;
  uint16_t definition;
  int checks_indices; /* Whether it returns if the indices in the data were in range. */
  uint16_t first_parameter;
  uint16_t parameter_count;
} onnxi_c_kernel;

typedef void (*onnxi_any_function)(void);

/* A function that may stand in a pointer. One of libm has no definition. */
typedef struct {
  const char *name;
  onnxi_any_function address;
  uint16_t definition;
} onnxi_c_function;

/* The headers, types, kernels and functions each end with a null name. */
typedef struct {
  const char *const *headers;
  const char *const *lines;
  const uint16_t *needs;
  const onnxi_c_definition *definitions;
  size_t definition_count;
  const onnxi_c_member *members;
  const onnxi_c_type *types;
  const onnxi_c_kernel *kernels;
  const onnxi_c_function *functions;
} onnxi_kernel_tables;

ONNX_LINKAGE const onnxi_kernel_tables *onnxi_carried(void);

static inline const onnxi_c_type *onnxi_c_type_at(uint16_t index) {
  return &onnxi_carried()->types[index];
}

static inline const onnxi_c_member *onnxi_c_member_at(size_t index) {
  return &onnxi_carried()->members[index];
}

/* ---- Calls (record.c) ---- */

/* Adds a layer. `passed` has the address of each argument, and the `pointer` of the layer's
 * argument becomes that of a copy. */
ONNX_LINKAGE onnxi_layer *onnxi_record_call(onnxi_compiler *compiler, const onnxi_c_kernel *kernel,
                                            const void *const *passed);
/* Gives the row of the function pointer at `value`, or null if it is null or unknown. */
ONNX_LINKAGE const onnxi_c_function *onnxi_function_in(const void *value);

/* ---- Text (text.c). All of it is scratch, and these are builders ---- */

/* It starts as zeros, but for the context. */
typedef struct {
  onnx_context *ctx;
  char *data; /* A NUL follows the text. */
  size_t size;
  size_t capacity;
} onnxi_text;

ONNX_LINKAGE onnxi_text onnxi_empty_text(onnx_context *ctx);
ONNX_LINKAGE const char *onnxi_chars(const onnxi_text *text);
ONNX_LINKAGE void onnxi_put(onnxi_text *text, const char *bytes, size_t size);
ONNX_LINKAGE void onnxi_putf(onnxi_text *text, const char *format, ...) ONNX_PRINTF(2, 3);
/* Joins texts in the context's lasting memory, with a NUL behind them. */
ONNX_LINKAGE onnx_string onnxi_join_texts(onnx_context *ctx, const onnxi_text *texts, size_t count);

/* These stand around each item of a list. The first puts a comma before all but item 0, and gives
 * a mark. The second moves the item to a new line if it has made the line too long. */
ONNX_LINKAGE size_t onnxi_begin_item(onnxi_text *text, size_t index);
ONNX_LINKAGE void onnxi_end_item(onnxi_text *text, size_t mark, size_t indent);

/* Puts a name of the model so that it is safe within a comment. */
ONNX_LINKAGE void onnxi_put_comment_name(onnxi_text *text, onnx_string name);
/* Puts a name's letters and digits in lower case, with one underscore for what is between them. */
ONNX_LINKAGE void onnxi_put_identifier(onnxi_text *text, onnx_string name);
/* Gives the text as an identifier that `taken` lacks, with a number behind it if need be. */
ONNX_LINKAGE const char *onnxi_claim_identifier(onnx_map *taken, const onnxi_text *wanted);
ONNX_LINKAGE const char *onnxi_upper_case(onnx_context *ctx, const char *identifier);

/* Puts the constant for a number of `size` bytes. */
ONNX_LINKAGE void onnxi_put_number(onnxi_text *text, onnxi_c_kind kind, size_t size,
                                   const void *value);
ONNX_LINKAGE int64_t onnxi_signed_at(const void *value, size_t size);
/* Gives the C type that holds elements of a data type. Without one of their own they are bits. */
ONNX_LINKAGE const onnxi_c_type *onnxi_c_type_of(int32_t data_type);

/* ---- Arguments and constants (values.c) ---- */

typedef struct {
  onnxi_compiler *compiler;
  uint8_t *is_reached;         /* A flag for each definition that NAME.c carries. */
  const char **constant_names; /* For each buffer, its name once it has been written. */
  onnx_map identifiers;
  onnx_map
      arrays[ONNX_NEWEST_DATA_TYPE + 1]; /* For each type, from a constant's bytes to its name. */
  onnx_map structs;                      /* From a type and its initializer to the name. */
  onnxi_text constants;                  /* The definitions at file scope. */
  onnxi_text locals;                     /* Those that the current layer needs in its block. */
  const onnxi_layer *layer;              /* This is null after the last layer. */
  size_t layer_number;
  size_t arena_uses; /* The number of addresses in the arena that have been written. */
} onnxi_writer;

/* Marks a definition, and all that it needs, as one that NAME.c carries. */
ONNX_LINKAGE void onnxi_reach(onnxi_writer *writer, uint16_t definition);
/* Puts an argument of the current layer, and defines the constants and structs that it names. */
ONNX_LINKAGE void onnxi_put_argument(onnxi_writer *writer, onnxi_text *text,
                                     const onnxi_c_member *parameter, const void *value);
/* Gives the name of a constant, which it defines if that is not done yet. */
ONNX_LINKAGE const char *onnxi_constant_name(onnxi_writer *writer, const onnxi_buffer *buffer);

/* ---- The header (header.c) ---- */

ONNX_LINKAGE int onnxi_has_states(const onnxi_compiler *compiler);

#endif
