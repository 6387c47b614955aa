/* What the parts of the onnxc command share. */
#ifndef ONNXC_CLI_H
#define ONNXC_CLI_H

#include "onnx.h"
#include "onnx_files.h"
#include "onnx_ops.h"

enum { EXIT_OK, EXIT_FAILED, EXIT_USAGE };

/* A command returns its exit status. A failure that sticks to `ctx` is printed for it. */
typedef struct {
  onnx_context *ctx;
  const char *command;
  const char **words; /* the operands */
  size_t word_count;
  const char **options; /* pairs of a name and a value, which is "" for a flag */
  size_t option_count;
} invocation;

/* main.c */
const char *option(const invocation *call, const char *name); /* the last given, or null */
const char *next_option(const invocation *call, const char *name, size_t *index);
int usage_error(const invocation *call, const char *format, ...) ONNX_PRINTF(2, 3);
void notice(const char *format, ...) ONNX_PRINTF(1, 2);

/* machine.c */
void start_threads(onnx_context *ctx, size_t count);
void parallel_for(void *unused, size_t count, void (*task)(void *, size_t), void *data);
double milliseconds(void);
size_t physical_memory(void); /* 0 if unknown */
/* An onnx_allocator that asks for huge pages, which spare large graphs most of their page faults.
 */
void *allocate_pages(void *unused, void *block, size_t size);

/* models.c */
enum { NEEDS_GRAPH = 1, NEEDS_WEIGHTS = 2 };
onnx_model *open_model(const invocation *call, const char *path, int needs);
void store_model(const invocation *call, onnx_model *model, uint32_t weights);
/* Infers what it can for a command that only shows the model. */
void try_to_infer(onnx_context *ctx, onnx_model *model);
/* The file's size with that of its external data, which it also gives apart. */
uint64_t size_of(onnx_context *ctx, onnx_model *model, uint64_t *external);
/* Calls `visit` for a graph and for all within it. */
void each_graph(onnx_graph *graph, void (*visit)(onnx_graph *, void *), void *user);

typedef struct {
  onnx_string name; /* with its domain, unless that is the default */
  size_t count[2];
} operator_count;
typedef struct {
  onnx_map by_name;
  size_t nodes[2];
} operator_counts;
/* Adds a model's nodes to one column. Sorting, most frequent first, ends the counting. */
void count_operators(onnx_context *ctx, const onnx_model *model, operator_counts *counts,
                     int column);
const operator_count *operator_row(const operator_counts *counts, size_t index);
void sort_operators(operator_counts *counts);

/* text.c: names from a model stay text wherever they go. */
typedef enum { FOR_TERMINAL, FOR_JSON, FOR_DOT } text_target;
typedef ONNX_LIST(char) text_buffer;
size_t put_text(FILE *file, onnx_string text, text_target target); /* returns the columns used */
void put_padded(FILE *file, onnx_string text, size_t width);
void append(onnx_context *ctx, text_buffer *text, const char *format, ...) ONNX_PRINTF(3, 4);
void append_string(onnx_context *ctx, text_buffer *text, onnx_string string);
onnx_string contents(const text_buffer *text);
onnx_string type_text(onnx_context *ctx, const onnx_type *type);       /* float[batch,3] */
onnx_string tensor_text(onnx_context *ctx, const onnx_tensor *tensor); /* float[8,3] */
const char *size_text(onnx_context *ctx, uint64_t bytes);              /* 1.2 MB */
uint64_t tensor_size(const onnx_tensor *tensor);

int command_info(const invocation *call);
int command_print(const invocation *call);
int command_draw(const invocation *call);
int command_check(const invocation *call);
int command_convert(const invocation *call);
int command_infer(const invocation *call);
int command_optimize(const invocation *call);
int command_run(const invocation *call);
int command_test(const invocation *call);
int command_embed(const invocation *call);
int command_passes(const invocation *call);

#endif
