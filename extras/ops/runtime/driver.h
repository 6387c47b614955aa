/* The other side of a call: what inference, folding and the sessions supply. Not public. */
#ifndef ONNXC_OPS_DRIVER_H
#define ONNXC_OPS_DRIVER_H

#include "family.h"

typedef enum { ONNXI_CALL_INFERS, ONNXI_CALL_PLANS, ONNXI_CALL_RUNS } onnxi_call_mode;
typedef enum { ONNXI_FOR_CALL, ONNXI_FOR_RESULTS, ONNXI_FOR_SESSION } onnxi_lifetime;
typedef enum {
  ONNXI_SIZE_ADD,
  ONNXI_SIZE_MUL,
  ONNXI_SIZE_DIV,
  ONNXI_SIZE_MIN,
  ONNXI_SIZE_MAX,
  ONNXI_SIZE_BROADCAST,
  ONNXI_SIZE_IS_NATURAL
} onnxi_size_operation;

/* Only `memory` is required. */
typedef struct {
  void *(*memory)(onnx_call *call, size_t size, onnxi_lifetime lifetime);
  /* Gives an array `size` bytes for its data or its items. */
  void *(*fill)(onnx_call *call, onnx_array *array, size_t size);
  onnx_array *(*create)(onnx_call *call);
  /* Counts a reference to `array`: one more, held by `owner` if that is given; or one less. */
  void (*retain)(onnx_array *owner, const onnx_array *array);
  void (*release)(onnx_call *call, const onnx_array *array);
  void (*run_body)(onnx_call *call, const onnx_graph *body, const onnx_array *const *inputs,
                   const onnx_array **outputs);
  onnx_size (*symbolic)(onnx_call *call, onnxi_size_operation operation, onnx_size a, onnx_size b);
  /* Gives `to` the items of `sequence` and then `item`, mostly without copying the list. */
  void (*append)(onnx_call *call, onnx_array *to, const onnx_array *sequence,
                 const onnx_array *item);
} onnxi_driver;

typedef struct onnxi_conversion {
  struct onnxi_conversion *next;
  const onnx_array *output;
  int32_t type;
  void *data;
} onnxi_conversion;

struct onnx_call {
  onnx_context *ctx;
  const onnxi_driver *driver;
  void *host; /* the driver's own */
  onnxi_call_mode mode;
  const onnx_node *node;
  const onnx_operator *op;
  int32_t opset;
  const onnx_array *const *inputs; /* as many as the node has; null where one is left out */
  onnx_array *const *outputs;
  uint32_t constant_inputs; /* a bit for each of the first 32 */
  void **state;
  uint64_t *random_state;
  const float *clamp; /* low and high, or null */
  int tuned;
  size_t threads;
  void (*parallel_for)(void *pool, size_t count, void (*task)(void *, size_t), void *user);
  void *pool;
  onnx_size work;
  onnxi_conversion *conversions;
  onnx_array spare;
};

ONNX_LINKAGE void onnxi_blank_array(onnx_array *array);
/* Blanks the outputs, vets the inputs and calls the rule. Returns 0 on failure, as do the next. */
ONNX_LINKAGE int onnxi_apply_rule(onnx_call *call);
/* Allocates the outputs that have no data, and calls the kernel. */
ONNX_LINKAGE int onnxi_apply_kernel(onnx_call *call);
/* Puts the node and its inputs' shapes before the message. */
ONNX_LINKAGE void onnxi_locate_call(const onnx_call *call);
ONNX_LINKAGE size_t onnxi_format(char *text, size_t capacity, const char *format, ...)
    ONNX_PRINTF(3, 4);

/* table.c. The operator for a node: among `own`, then among those that `built_in` lists, if given.
 */
ONNX_LINKAGE const onnx_operator *onnxi_rule_at(size_t index);
ONNX_LINKAGE const onnx_operator *onnxi_find_operator(const onnx_node *node,
                                                      const onnx_operator *const *own, size_t count,
                                                      const onnx_operator *(*built_in)(size_t));
/* Whether the built-in operators of a domain are known at that version. */
ONNX_LINKAGE int onnxi_knows_opset(onnx_string domain, int64_t version);

/* function.c. A model's local functions, in scratch memory. */
typedef struct {
  onnx_function *functions;
  size_t count;
  onnx_map by_name; /* to maps by domain, to maps by overload */
  onnx_map imports; /* long lists of imports, to maps by domain */
  size_t *expanded; /* for each function, its nodes with those of the functions that it calls */
  size_t most_nodes;
  uint64_t copied;
} onnxi_library;
enum { ONNXI_MAX_READ_CONSTANT = 4096 }; /* elements: no rule needs the values of a larger one */
ONNX_LINKAGE void onnxi_open_library(onnx_context *ctx, onnxi_library *library,
                                     const onnx_model *model);
ONNX_LINKAGE const onnx_function *onnxi_find_function(const onnxi_library *library,
                                                      const onnx_node *node);
/* Builder. A function's body for one caller, with attributes in place of references. Its nodes,
 * their lists and their subgraphs are new; tensors and text are shared. */
ONNX_LINKAGE onnx_graph *onnxi_bind_function(onnx_context *ctx, const onnx_function *function,
                                             const onnx_node *caller);

/* The same for a function of the library, but fails with ONNX_ERROR_LIMIT if it would expand to
 * more than `nodes_left`, or if all calls together copy more than so many nodes would take. */
ONNX_LINKAGE onnx_graph *onnxi_expand_call(onnx_context *ctx, onnxi_library *library,
                                           const onnx_function *function, const onnx_node *caller,
                                           size_t nodes_left);
/* As onnx_get_opset, in constant time. */
ONNX_LINKAGE int64_t onnxi_find_opset(onnx_context *ctx, onnxi_library *library,
                                      const onnx_opsets *imports, onnx_string domain);

/* array.c. A sparse tensor's name; and, as a builder, its dense form of at most `limit` bytes. */
ONNX_LINKAGE onnx_array *onnxi_array_from_sparse(onnx_context *ctx, onnx_string sparse,
                                                 size_t limit, onnx_string *name);

#endif
