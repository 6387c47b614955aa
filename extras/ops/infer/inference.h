/* The parts of inference, for extras/ops and extras/simplify. Not public. All memory is scratch. */
#ifndef ONNXC_OPS_INFERENCE_H
#define ONNXC_OPS_INFERENCE_H

#include "../runtime/driver.h"

/* ---- symbols.c ---- */

typedef struct onnxi_symbol onnxi_symbol;
typedef struct {
  onnx_context *ctx;
  ONNX_LIST(onnxi_symbol *) list; /* a size is ONNX_UNKNOWN plus its number here, from 1 */
  onnx_map by_form, by_name;
} onnxi_symbols;

/* A size that equals no other; and the one with a name, fresh too if that is `?` or the like. */
ONNX_LINKAGE onnx_size onnxi_fresh_symbol(onnxi_symbols *symbols);
ONNX_LINKAGE onnx_size onnxi_named_symbol(onnxi_symbols *symbols, onnx_string name);
ONNX_LINKAGE onnx_size onnxi_combine_symbols(onnxi_symbols *symbols, onnxi_size_operation operation,
                                             onnx_size a, onnx_size b);
/* Whether a size depends on a fresh symbol made after the first `count` symbols. */
ONNX_LINKAGE int onnxi_is_newer(const onnxi_symbols *symbols, onnx_size size, size_t count);
/* Its text, in lasting memory. Different symbols have different texts. */
ONNX_LINKAGE const onnx_string *onnxi_symbol_text(onnxi_symbols *symbols, onnx_size size);

/* ---- infer.c ---- */

typedef struct onnxi_facts {
  onnx_map values; /* names to arrays */
  const struct onnxi_facts *outer;
  const onnx_opsets *imports;
  int in_function;
  /* In an outermost scope, where further names are found; may be null. */
  const onnx_array *(*resolve)(void *user, onnx_string name);
  void *user;
} onnxi_facts;

typedef struct onnxi_inference {
  onnx_context *ctx;
  const onnx_model *model;
  onnx_infer_options options;
  onnxi_symbols symbols;
  onnxi_library library;
  onnx_map operators;
  size_t nodes_left;
  int strict;             /* refusals are failures */
  onnx_size assumed_size; /* for inputs' open dimensions, if not 0 */
  onnx_work work;
  /* Called with what is known of each graph, and in strict mode with each call; may be null. With
   * the second, a declaration that is contradicted is a failure too. */
  void (*record)(struct onnxi_inference *inference, const onnx_graph *graph,
                 const onnxi_facts *facts);
  void (*vet)(onnx_call *call);
} onnxi_inference;

ONNX_LINKAGE void onnxi_start_inference(onnxi_inference *inference, onnx_context *ctx,
                                        const onnx_model *model, const onnx_infer_options *options);
ONNX_LINKAGE void onnxi_infer_model(onnxi_inference *inference);
/* What is known of a constant, and what a declaration says. Null only after a failure. */
ONNX_LINKAGE onnx_array *onnxi_facts_of_tensor(onnxi_inference *inference,
                                               const onnx_tensor *tensor);
ONNX_LINKAGE onnx_array *onnxi_facts_of_info(onnxi_inference *inference,
                                             const onnx_value_info *info);
/* Fills the outputs that are not null, and returns whether the node has a rule. */
ONNX_LINKAGE int onnxi_infer_node(onnxi_inference *inference, const onnxi_facts *facts,
                                  const onnx_node *node, const onnx_array *const *inputs,
                                  onnx_array *const *outputs);

#endif
