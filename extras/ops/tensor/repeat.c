/* Expand and Tile. Both repeat the input, along each axis as often as it fits the output. */
#include "copy.h"

enum { EXPAND_INPUT_SHAPE = 1 };
enum { TILE_INPUT_REPEATS = 1 };

/* Before this opset Tile has other inputs, and repeats along one axis. */
enum { TILE_REPEATS_OPSET = 6 };

static void repeat_input(onnx_call *call, onnxi_move_starter start_move) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *y = onnx_out(call, 0);
  onnxi_move move;
  if (!start_move(call, &move, 0, 0)) return;
  int32_t new_axes = y->rank - x->rank;
  onnxi_strided_block block;
  block.rank = 0;
  for (int32_t i = 0; i < new_axes; i++) onnxi_add_axis(&block, y->dims[i], 0, 0);
  for (int32_t i = 0; i < x->rank; i++) {
    onnx_size repeats = y->dims[new_axes + i] / x->dims[i];
    onnxi_add_axis(&block, repeats, 0, 0);
    onnxi_add_axis(&block, x->dims[i], 0, onnxi_step_of(x, i));
  }
  onnxi_pack_target(&block);
  onnxi_copy_block(&block, move.to, move.from, move.size);
}

static void repeat_kernel(onnx_call *call) { repeat_input(call, onnxi_move_data); }

static void expand_rule(onnx_call *call) {
  onnx_size dims[ONNX_MAX_RANK];
  int64_t rank = onnxi_in_list(call, EXPAND_INPUT_SHAPE, NULL, dims, ONNX_MAX_RANK);
  onnx_array *y = onnx_out_like(call, 0, onnx_in(call, 0));
  onnxi_broadcast(call, y, dims, (int32_t)rank);
  repeat_input(call, onnxi_move_sizes);
}

static void tile_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size repeats[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, TILE_INPUT_REPEATS, NULL, repeats, ONNX_MAX_RANK);
  int64_t rank = x->rank < 0 ? count : x->rank;
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, rank);
  if (OPSET(call) < TILE_REPEATS_OPSET)
    onnx_unsupported(call, "it needs opset %d or later", TILE_REPEATS_OPSET);
  if (x->rank < 0 || count < 0) return;
  if (count != x->rank) {
    onnx_refuse(call, "repeats must have one value for each axis");
    return;
  }
  for (int32_t i = 0; i < x->rank; i++) {
    if (repeats[i] < 0 && ONNXI_IS_NUMBER(repeats[i]))
      onnx_refuse(call, "repeats must not be negative");
    y->dims[i] = onnxi_size_mul(call, x->dims[i], repeats[i]);
  }
  repeat_input(call, onnxi_move_sizes);
}

OPERATOR(Expand, expand_rule, repeat_kernel, 2, ONNX_MOVES_DATA, 0)
OPERATOR(Tile, tile_rule, repeat_kernel, 2, ONNX_MOVES_DATA, 0)
