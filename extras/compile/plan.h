/* What the planner and its check share. Not public. */
#ifndef ONNXC_COMPILE_PLAN_H
#define ONNXC_COMPILE_PLAN_H

#include "compiler.h"

/* Planning takes time in proportion to the buffers that are live at once, so they are limited. */
enum { ONNXI_MAX_LIVE_BUFFERS = 4096 };

/* Lists the buffers that take bytes of the arena by their first layers, and then largest first.
 * A layer's workspaces precede its outputs, which could otherwise leave them no gap. */
ONNX_LINKAGE onnxi_buffers onnxi_arena_buffers(onnxi_compiler *compiler);
/* Fails unless the offsets and the arena's size are safe, and sets each layer's live bytes. */
ONNX_LINKAGE void onnxi_check_plan(onnxi_compiler *compiler);

#endif
