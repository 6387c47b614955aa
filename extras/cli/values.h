/* Values in files, on the terminal, and beside each other. All but the last work as builders. */
#ifndef ONNXC_CLI_VALUES_H
#define ONNXC_CLI_VALUES_H

#include "cli.h"
#include "onnx_session.h"

/* npy.c */
onnx_array *decode_npy(onnx_context *ctx, onnx_string bytes);
onnx_string encode_npy(onnx_context *ctx, const onnx_array *array);

/* values.c */
/* A .npy file, or a .pb file that holds what `declared` is. `name` is the one in the file, or "".
 */
onnx_array *read_value(onnx_context *ctx, const char *path, const onnx_array *declared,
                       const char **name);
onnx_string encode_pb(onnx_context *ctx, const char *name, const onnx_array *array, int optional);
void print_value(FILE *file, const onnx_array *array);

typedef ONNX_LIST(onnx_feed) feed_list;
const onnx_feed *find_feed(const onnx_feed *feeds, size_t count, const char *name);
void set_feed(onnx_context *ctx, feed_list *list, const char *name, const onnx_array *value);
/* Reads input_0.pb... or output_0.pb...: by their names where they have one, else by position. */
void read_data_set(onnx_context *ctx, const onnx_model *model, const char *folder, const char *stem,
                   const onnx_feed *ports, size_t count, feed_list *list);
/* Adds seeded values for the inputs that have none, and returns for how many. */
size_t add_random_feeds(const invocation *call, const onnx_session *session, feed_list *list,
                        int64_t open_size);
/* Parses the uses of --input-shape into arrays without data. Returns 0 after a usage error. */
int parse_shapes(const invocation *call, feed_list *shapes);

/* A float agrees within absolute + relative * |expected| + share * the tensor's largest. */
typedef struct {
  double relative, absolute, share;
  double largest_difference; /* so far */
} tolerance;
/* Fails at a difference, and says where it is. */
void compare_values(onnx_context *ctx, const onnx_array *got, const onnx_array *expected,
                    tolerance *within);

/* verify.c. Fails at a mismatch, and returns the largest difference. */
double verify(const invocation *call, onnx_model *original, const onnx_model *optimized);

/* run.c */
/* A whole number from an option; -1 after a usage error. */
long long count_option(const invocation *call, const char *name, long long fallback,
                       long long most);
onnx_session *open_session(const invocation *call, const onnx_model *model,
                           onnx_session_options *options);
/* Opens a session and has `gather` fill `feeds`; a static one is then planned for their shapes. */
typedef void (*feed_source)(const invocation *, const onnx_model *, const onnx_session *,
                            feed_list *feeds);
onnx_session *open_for_feeds(const invocation *call, const onnx_model *model,
                             onnx_session_options *options, feed_list *feeds, feed_source gather);
const onnx_array **run_session(onnx_context *ctx, onnx_session *session, const feed_list *feeds,
                               const onnx_feed *fetches, size_t count);
/* How closely a whole network's results can be expected to agree, judging by its types. */
double share_for(onnx_model *model);

#endif
