/* A graph made ready to run, as both built-in factories use it. Not public.
 *
 * Names become slots and functions are expanded. Nothing is recursive, so each slot holds one value
 * at a time and a run needs no frames. */
#ifndef ONNXC_SESSION_PROGRAM_H
#define ONNXC_SESSION_PROGRAM_H

#include "../ops/runtime/driver.h"
#include "onnx_session.h"

typedef struct onnxi_program onnxi_program;
typedef struct onnxi_instruction onnxi_instruction;

typedef struct onnxi_slot {
  onnx_string name;
  const onnxi_program *program;
  const onnx_value_info *info; /* of an input */
  const onnx_tensor *weight;   /* of an initializer or a Constant */
  onnx_array *preset;          /* that as an array, once it is needed; or a sparse one */
  onnxi_instruction *producer;
  onnxi_instruction *reader; /* the last */
  onnx_array *value;
  uint32_t pending; /* readers yet to come in this run */
  uint8_t fed;      /* in this run */
  uint8_t constant; /* the same in every run */
  uint8_t ever_fed;
  struct onnxi_slot *next; /* of all slots */
} onnxi_slot;

struct onnxi_instruction {
  const onnx_node *node;
  const onnx_operator *op;
  int32_t opset;
  uint8_t needed, constant, merged; /* merged: the producer of its input has done its work */
  ONNX_LIST(onnxi_slot *)
  reads; /* the node's inputs, null if left out; then what its bodies read */
  onnxi_slot **writes;
  onnxi_program *bodies;
  void *state;
  uint64_t random_state;
};

struct onnxi_program {
  const onnx_graph *graph;
  onnxi_program *outer, *sibling;
  onnxi_instruction *owner;
  ONNX_LIST(onnxi_instruction *) instructions;
  onnxi_slot **inputs, **outputs;
  /* Only the main program has these. */
  onnx_map names;
  onnxi_slot *slots;
  size_t widest; /* the most inputs or outputs of a node */
};

/* A builder that keeps scratch memory too, so it is called outside any operation. */
ONNX_LINKAGE onnxi_program *onnxi_compile(onnx_context *ctx, const onnx_model *model,
                                          const onnx_graph *graph,
                                          const onnx_session_config *config);
/* The slot of a feed, which must suit it; and of a fetch. Null after a failure. */
ONNX_LINKAGE onnxi_slot *onnxi_slot_to_feed(onnx_context *ctx, const onnxi_program *program,
                                            const onnx_feed *feed);
ONNX_LINKAGE onnxi_slot *onnxi_slot_to_fetch(onnx_context *ctx, const onnxi_program *program,
                                             const char *name);
/* Given the `pending` of the results, marks the instructions that are needed for them and counts
 * the other readers. What is fed, or constant and known, is not computed again. */
ONNX_LINKAGE void onnxi_mark_needed(onnx_context *ctx, const onnxi_program *program);
ONNX_LINKAGE int onnxi_is_repeatable(const onnxi_instruction *instruction);
ONNX_LINKAGE void onnxi_start_call(onnx_call *call, onnx_context *ctx, const onnxi_driver *driver,
                                   void *host, onnxi_instruction *instruction);

/* halves.c. After the rule: whether a float16 node is better run in float; and running it so, in
 * place of onnxi_apply_kernel. */
ONNX_LINKAGE int onnxi_runs_as_float(const onnx_call *call, const onnx_session_config *config);
ONNX_LINKAGE void onnxi_apply_as_float(onnx_call *call);

/* session.c and defaults.c */
ONNX_LINKAGE int onnxi_report_status(onnx_status *status, int code, const char *message);
ONNX_LINKAGE void onnxi_forget_session(const onnx_session *session);

#endif
