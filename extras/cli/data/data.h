/* Values for runs: reading and writing them, making them up, and comparing them. Nothing in this
 * folder prints or knows the command line. What takes a context is a builder. */
#ifndef ONNXC_CLI_DATA_H
#define ONNXC_CLI_DATA_H

#include "../text_buffer.h"
#include "onnx_session.h"

enum { MAP_KEYS, MAP_VALUES };  /* The two items of a map. */
enum { MAX_DESCRIPTION = 200 }; /* Enough bytes for onnx_describe_array. */

/* ---- feeds.c ---- */

typedef ONNX_LIST(onnx_feed) feed_list;

/* A view of named values that belong to someone else, such as a session's inputs or outputs. */
typedef struct {
  const onnx_feed *data;
  size_t count;
} port_list;

/* A null session has none. */
port_list inputs_of(const onnx_session *session);
port_list outputs_of(const onnx_session *session);
port_list ports_of(const feed_list *feeds);

/* Named values by their names, in scratch memory. It borrows the list, which must not grow. */
typedef struct {
  port_list list;
  onnx_map by_name; /* It leads to the position of the first that has the name. */
} port_index;

port_index index_ports(onnx_context *ctx, port_list ports);
/* Returns null if there is none of that name. */
const onnx_feed *find_port(const port_index *ports, onnx_string name);

/* Adds a value. It borrows the name and the value's data. */
void add_feed(onnx_context *ctx, feed_list *feeds, const char *name, const onnx_array *value);
/* Leaves one value for each name: the last, in the place of the first. */
void merge_repeated_feeds(onnx_context *ctx, feed_list *feeds);

/* ---- npy.c ---- */

#define NPY_MAGIC "\x93NUMPY"

onnx_array *decode_npy(onnx_context *ctx, onnx_string bytes);
onnx_string encode_npy(onnx_context *ctx, const onnx_array *array);

/* ---- pb.c ---- */

/* The bytes do not say which message they are, so `declared` does. `name` is set if they hold one.
 */
onnx_array *decode_pb(onnx_context *ctx, onnx_string bytes, const onnx_array *declared,
                      onnx_string *name);
/* `name` may be null. */
onnx_string encode_pb(onnx_context *ctx, const char *name, const onnx_array *array, int optional);

/* ---- value_files.c ---- */

int path_exists(const char *path);
/* Reads a .npy file, or a .pb file of the kind that `port` declares: a tensor if that is null.
 * `name` becomes the name in the file, or "". */
onnx_array *read_value(onnx_context *ctx, const char *path, const onnx_feed *port,
                       const char **name);

onnx_map index_initializers(onnx_context *ctx, const onnx_graph *graph);

typedef enum { DATA_SET_INPUTS, DATA_SET_OUTPUTS } data_set_side;
/* Reads input_J.pb or output_J.pb. A value goes by its own name if that is known, and otherwise
 * by its position among `ports`. */
void read_data_set(onnx_context *ctx, const onnx_model *model, const char *folder,
                   data_set_side side, port_list ports, feed_list *values);

/* ---- random_feeds.c ---- */

/* Adds a seeded value for each of the inputs. `shapes` go
 * before the declared ones. An open size is 1 on the first axis, and `open_size` on the others. */
void add_random_feeds(onnx_context *ctx, port_list inputs, port_list shapes, int64_t open_size,
                      feed_list *feeds);

/* ---- compare.c ---- */

/* An element of a tensor of numbers, of any type. */
double number_at(const onnx_array *array, size_t index);

/* A float agrees within absolute + relative * |expected| + share * the tensor's largest. An
 * int8 or uint8 agrees within absolute + steps, and a dequantized float within steps * scale. */
typedef struct {
  double relative;
  double absolute;
  double share;
  double steps;
  double scale;              /* It is 0 unless the value to compare was dequantized. */
  double bfloat16_relative;  /* For bfloat16, this replaces a smaller `relative`. */
  double largest_difference; /* Comparisons raise this to the largest that they have seen. */
  size_t within_share_only;  /* They count here the values that would differ without the share. */
  size_t within_steps_only;  /* And here those that would differ without the steps. */
} tolerance;

/* The share within which a whole network's results can be expected to agree, by its types. */
double rounding_share(onnx_context *ctx, onnx_model *model);
/* The steps by which integer kernels may take a whole quantized network's results away from those
 * of float arithmetic. It is 0 for a network that quantizes nothing. */
double rounding_steps(const onnx_model *model);
/* Fails at a difference, and says where it is. */
void compare_values(onnx_context *ctx, const onnx_array *got, const onnx_array *expected,
                    tolerance *within);

#endif
