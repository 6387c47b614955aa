/* Operators that permute axes: Transpose, and DepthToSpace and SpaceToDepth, which split some axes
 * before they permute them. */
#include "copy.h"

/* ---- Transpose ---- */

/* The attribute `perm`, or null if it is left out or empty. The axes are then reversed. */
static const onnx_ints *transpose_permutation(onnx_call *call) {
  const onnx_ints *perm = onnx_get_ints(NODE(call), "perm");
  if (!perm || perm->count == 0) return NULL;
  return perm;
}

/* The input's axis that becomes the output's axis `index`. */
static int32_t transposed_axis(onnx_call *call, int32_t index) {
  const onnx_ints *perm = transpose_permutation(call);
  if (perm) return (int32_t)perm->data[index];
  return onnx_in(call, 0)->rank - 1 - index;
}

static int names_each_axis_once(const onnx_ints *perm, int32_t rank) {
  if ((int64_t)perm->count != rank) return 0;
  int32_t seen = 0;
  for (int32_t i = 0; i < rank; i++) {
    if (perm->data[i] < 0 || perm->data[i] >= rank) return 0;
    int32_t axis = (int32_t)perm->data[i];
    if (onnxi_set_has_axis(seen, axis)) return 0;
    seen |= 1 << axis;
  }
  return 1;
}

static void transpose_input(onnx_call *call, onnxi_move_starter start_move) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *y = onnx_out(call, 0);
  onnxi_move move;
  if (!start_move(call, &move, 0, 0)) return;
  onnxi_strided_block block;
  block.rank = 0;
  for (int32_t i = 0; i < y->rank; i++)
    onnxi_add_axis(&block, y->dims[i], 0, onnxi_step_of(x, transposed_axis(call, i)));
  onnxi_pack_target(&block);
  onnxi_copy_block(&block, move.to, move.from, move.size);
}

static void transpose_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_ints *perm = transpose_permutation(call);
  int64_t rank = x->rank;
  if (rank < 0 && perm) rank = perm->count;
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, rank);
  if (perm && !names_each_axis_once(perm, y->rank)) {
    onnx_refuse(call, "perm must name each axis once");
    return;
  }
  for (int32_t i = 0; i < x->rank; i++) y->dims[i] = x->dims[transposed_axis(call, i)];
  transpose_input(call, onnxi_move_sizes);
}

static void transpose_kernel(onnx_call *call) { transpose_input(call, onnxi_move_data); }

OPERATOR(Transpose, transpose_rule, transpose_kernel, 1, ONNX_MOVES_DATA, 0)

/* ---- DepthToSpace and SpaceToDepth ---- */

enum { DEPTH_TO_SPACE, SPACE_TO_DEPTH };
enum { DEPTH_MODE_DCR, DEPTH_MODE_CRD };

static int depth_space_mode(onnx_call *call) { return onnxi_choice(call, "mode", "DCR CRD"); }

static onnx_size count_whole_blocks(onnx_call *call, onnx_size size, int64_t block) {
  if (size >= 0 && size % block != 0)
    onnx_refuse(call, "the size %lld must divide by %lld", (long long)size, (long long)block);
  return onnxi_size_div(call, size, block);
}

static void depth_space_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, 4);
  depth_space_mode(call); /* This refuses an unknown mode. */
  int64_t side = onnx_get_int(NODE(call), "blocksize", 0);
  if (side < 1 || side > INT32_MAX) {
    onnx_refuse(call, "blocksize must be from 1 to %lld", (long long)INT32_MAX);
    return;
  }
  if (!onnxi_has_rank(call, 0, 4, 4)) return;
  y->dims[0] = x->dims[0];
  if (VARIANT(call) == DEPTH_TO_SPACE) {
    y->dims[1] = count_whole_blocks(call, x->dims[1], side * side);
    y->dims[2] = onnxi_size_mul(call, x->dims[2], side);
    y->dims[3] = onnxi_size_mul(call, x->dims[3], side);
  } else {
    y->dims[1] = onnxi_size_mul(call, x->dims[1], side * side);
    y->dims[2] = count_whole_blocks(call, x->dims[2], side);
    y->dims[3] = count_whole_blocks(call, x->dims[3], side);
  }
}

/* The target is [N, C, H, side, W, side]. The deep tensor is [N, side, side, C, H, W], or with
 * mode CRD [N, C, side, side, H, W]. */
static void describe_depth_to_space(onnxi_strided_block *block, const onnx_array *deep, size_t side,
                                    int mode) {
  size_t channels = (size_t)deep->dims[1] / (side * side);
  size_t area = onnxi_step_of(deep, 1);
  size_t channel_step = area;
  size_t cell_step = channels * area;
  if (mode == DEPTH_MODE_CRD) {
    channel_step = side * side * area;
    cell_step = area;
  }
  block->rank = 0;
  onnxi_add_axis(block, deep->dims[0], 0, onnxi_step_of(deep, 0));
  onnxi_add_axis(block, (int64_t)channels, 0, channel_step);
  onnxi_add_axis(block, deep->dims[2], 0, onnxi_step_of(deep, 2));
  onnxi_add_axis(block, (int64_t)side, 0, side * cell_step);
  onnxi_add_axis(block, deep->dims[3], 0, 1);
  onnxi_add_axis(block, (int64_t)side, 0, cell_step);
  onnxi_pack_target(block);
}

static void depth_space_kernel(onnx_call *call) {
  int mode = depth_space_mode(call);
  size_t side = (size_t)onnx_get_int(NODE(call), "blocksize", 0);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  onnxi_strided_block block;
  if (VARIANT(call) == DEPTH_TO_SPACE) {
    describe_depth_to_space(&block, onnx_in(call, 0), side, mode);
  } else {
    describe_depth_to_space(&block, onnx_out(call, 0), side, mode);
    onnxi_reverse_block(&block);
  }
  onnxi_copy_block(&block, move.to, move.from, move.size);
}

OPERATOR(DepthToSpace, depth_space_rule, depth_space_kernel, 1, ONNX_MOVES_DATA, DEPTH_TO_SPACE)
OPERATOR(SpaceToDepth, depth_space_rule, depth_space_kernel, 1, ONNX_MOVES_DATA, SPACE_TO_DEPTH)
