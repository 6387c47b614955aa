/* Fusion: a kernel whose row has ONNXI_CLAMPS can apply the Relu or Clip after it, which saves a
 * pass over the result. Not public. */
#ifndef ONNXC_SESSION_FUSION_H
#define ONNXC_SESSION_FUSION_H

#include "program.h"

/* Gives the value of a constant slot, or null if that is not known yet. */
typedef const onnx_array *(*onnxi_constant_reader)(void *user, onnxi_slot *slot);

/* Sets the low and the high bound of a Relu, or of a Clip with constant bounds. Returns 0 for any
 * other instruction, and if the bounds are crossed or one is NaN. */
ONNX_LINKAGE int onnxi_read_clamp(const onnxi_instruction *clamp,
                                  onnxi_constant_reader read_constant, void *user, float bounds[2]);

/* If the first result of an instruction is read only by a Relu, or by a Clip with constant bounds,
 * returns that reader and sets the low and the high bound. Else returns null. The program must have
 * been through onnxi_mark_needed. */
ONNX_LINKAGE onnxi_instruction *onnxi_find_fusable_clamp(const onnxi_instruction *instruction,
                                                         onnxi_constant_reader read_constant,
                                                         void *user, float bounds[2]);

#endif
