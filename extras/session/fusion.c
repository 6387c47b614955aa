/* Finding the Relu or Clip that the kernel before it can apply. */
#include "fusion.h"

#include <math.h>

enum { FUSED_LOW, FUSED_HIGH, FUSED_BOUND_COUNT };

/* The instruction of the same graph that alone reads the first result, as its first input. */
static onnxi_instruction *sole_next_instruction(const onnxi_instruction *instruction) {
  const onnxi_slot *result = instruction->writes[0];
  if (!result || result->pending_reads != 1 || result->fed) return NULL;
  onnxi_instruction *next = result->last_reader;
  if (!next || !next->needed || next->reads.data[0] != result) return NULL;
  if (next->node->output.count != 1 || next->writes[0]->program != result->program) return NULL;
  return next;
}

/* Returns 0 for an operator that is no clamp. An old Clip has its bounds as attributes. */
static int read_fused_bound_attributes(const onnxi_instruction *clamp, float *bounds) {
  if (!IS_STANDARD(clamp->op)) return 0;
  if (onnx_is(clamp->node->op_type, "Relu")) {
    bounds[FUSED_LOW] = 0;
    bounds[FUSED_HIGH] = INFINITY;
    return 1;
  }
  if (onnx_is(clamp->node->op_type, "Clip")) {
    bounds[FUSED_LOW] = onnx_get_float(clamp->node, "min", -INFINITY);
    bounds[FUSED_HIGH] = onnx_get_float(clamp->node, "max", INFINITY);
    return 1;
  }
  return 0;
}

/* A newer Clip has its bounds as inputs. Returns 0 unless each is one constant float. */
static int read_fused_bound_inputs(const onnxi_instruction *clamp,
                                   onnxi_constant_reader read_constant, void *user, float *bounds) {
  for (size_t i = 1; i < clamp->reads.count; i++) {
    onnxi_slot *slot = clamp->reads.data[i];
    if (!slot) continue;
    if (i > FUSED_BOUND_COUNT || !slot->constant) return 0;
    const onnx_array *bound = read_constant(user, slot);
    if (!bound || bound->type != ONNX_FLOAT || onnx_array_count(bound) != 1) return 0;
    bounds[i - 1] = *(const float *)bound->data;
  }
  return 1;
}

int onnxi_read_clamp(const onnxi_instruction *clamp, onnxi_constant_reader read_constant,
                     void *user, float bounds[2]) {
  if (!read_fused_bound_attributes(clamp, bounds)) return 0;
  if (!read_fused_bound_inputs(clamp, read_constant, user, bounds)) return 0;
  return bounds[FUSED_LOW] <= bounds[FUSED_HIGH];
}

onnxi_instruction *onnxi_find_fusable_clamp(const onnxi_instruction *instruction,
                                            onnxi_constant_reader read_constant, void *user,
                                            float bounds[2]) {
  /* A constant result is kept for later runs, which may fetch it as it was before the clamp. */
  if (!(instruction->op->flags & ONNXI_CLAMPS) || instruction->constant) return NULL;
  onnxi_instruction *clamp = sole_next_instruction(instruction);
  if (!clamp || !onnxi_read_clamp(clamp, read_constant, user, bounds)) return NULL;
  return clamp;
}
