/* The twins of the kernels, which record a call as a layer. Not public.
 * Written by tools/kernel_text.py from extras/ops/kernels: do not edit. */
/* clang-format off */
#ifndef ONNXC_KERNEL_TEXT_H
#define ONNXC_KERNEL_TEXT_H

#include "../ops/kernels/binary.h"
#include "../ops/kernels/copy.h"
#include "../ops/kernels/functions.h"
#include "../ops/kernels/int8/arithmetic.h"
#include "../ops/kernels/int8/conv.h"
#include "../ops/kernels/int8/convert.h"
#include "../ops/kernels/int8/dense.h"
#include "../ops/kernels/int8/pool.h"
#include "../ops/kernels/int8/softmax.h"
#include "../ops/kernels/int8/sums.h"
#include "../ops/kernels/recurrent.h"
#include "../ops/kernels/small/activations.h"
#include "../ops/kernels/small/attend.h"
#include "../ops/kernels/small/combine.h"
#include "../ops/kernels/small/dense.h"
#include "../ops/kernels/small/folds.h"
#include "../ops/kernels/small/gather.h"
#include "../ops/kernels/small/integers.h"
#include "../ops/kernels/small/interpolate.h"
#include "../ops/kernels/small/nest.h"
#include "../ops/kernels/small/norms.h"
#include "../ops/kernels/small/predictors.h"
#include "../ops/kernels/small/sliding.h"
#include "../ops/kernels/small/trees.h"
#include "../ops/kernels/unary.h"
#include "compiler.h"

ONNX_LINKAGE onnxi_layer *onnxi_emit_abs_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_add_int8(onnxi_compiler *compiler, const onnxi_byte_pair_params *params, const void *a, const void *b, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_append_to_cache(onnxi_compiler *compiler, const onnxi_append_params *params, const float *past, const float *x, float *present);
ONNX_LINKAGE onnxi_layer *onnxi_emit_arg_extreme_floats(onnxi_compiler *compiler, const onnxi_search_params *params, const float *x, int64_t *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_arg_extreme_integers(onnxi_compiler *compiler, const onnxi_integer_type *type, const onnxi_search_params *params, const void *x, int64_t *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_arg_max_int8(onnxi_compiler *compiler, const onnxi_byte_arg_max_params *params, const void *x, int64_t *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_array_function_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_attend_float(onnxi_compiler *compiler, const onnxi_attend_params *params, const float *q, const float *k, const float *v, float *y, float *scores);
ONNX_LINKAGE onnxi_layer *onnxi_emit_average_pool_float(onnxi_compiler *compiler, const onnxi_float_pool_params *params, const float *x, float *y, onnxi_inside_tap *taps);
ONNX_LINKAGE onnxi_layer *onnxi_emit_average_pool_int8(onnxi_compiler *compiler, const onnxi_byte_pool_params *params, const void *x, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_batch_norm_floats(onnxi_compiler *compiler, const onnxi_channel_norm_params *params, const float *x, const float *scale, const float *bias, const float *mean, const float *variance, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_broadcast_floats(onnxi_compiler *compiler, const onnxi_float_operation *operation, const onnxi_nest *nest, const float *a, const float *b, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_broadcast_integers(onnxi_compiler *compiler, const onnxi_integer_operation *operation, const onnxi_nest *nest, const void *a, const void *b, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_cast_from_floats(onnxi_compiler *compiler, const onnxi_integer_type *to, const float *x, void *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_cast_integers(onnxi_compiler *compiler, const onnxi_integer_type *from, const onnxi_integer_type *to, const void *x, void *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_cast_to_floats(onnxi_compiler *compiler, const onnxi_integer_type *from, const void *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_celu_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_clip_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_clip_floats_between(onnxi_compiler *compiler, const float *x, const float *low, const float *high, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_compare_floats(onnxi_compiler *compiler, const onnxi_nest *nest, int outcomes, const float *a, const float *b, uint8_t *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_compare_integers(onnxi_compiler *compiler, const onnxi_integer_type *type, const onnxi_nest *nest, int outcomes, const void *a, const void *b, uint8_t *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_conv_float(onnxi_compiler *compiler, const onnxi_float_conv_params *params, const float *x, const float *w, const float *bias, float *y, onnxi_inside_tap *taps, float *patch);
ONNX_LINKAGE onnxi_layer *onnxi_emit_conv_transpose_float(onnxi_compiler *compiler, const onnxi_float_conv_params *params, const float *x, const float *w, const float *bias, float *y, onnxi_inside_tap *taps);
ONNX_LINKAGE onnxi_layer *onnxi_emit_copy_table(onnxi_compiler *compiler, const onnxi_copy_table_params *params, const void *x, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_cube_floats(onnxi_compiler *compiler, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_dense_float(onnxi_compiler *compiler, const onnxi_dense_params *params, const float *a, const float *b, const float *addend, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_depthwise_float(onnxi_compiler *compiler, const onnxi_float_conv_params *params, const float *x, const float *w, const float *bias, float *y, onnxi_inside_tap *taps);
ONNX_LINKAGE onnxi_layer *onnxi_emit_dequantize_bytes(onnxi_compiler *compiler, const onnxi_quantization *params, const uint8_t *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_gather_elements(onnxi_compiler *compiler, const onnxi_gather_elements_params *params, const void *x, const void *indices, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_gather_slices(onnxi_compiler *compiler, const onnxi_gather_params *params, const void *x, const void *indices, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_gelu_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_gelu_tanh_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_global_average_float(onnxi_compiler *compiler, const float *x, float *y, size_t planes, size_t pixels);
ONNX_LINKAGE onnxi_layer *onnxi_emit_global_max_float(onnxi_compiler *compiler, const float *x, float *y, size_t planes, size_t pixels);
ONNX_LINKAGE onnxi_layer *onnxi_emit_group_norm_floats(onnxi_compiler *compiler, const onnxi_channel_norm_params *params, size_t group_size, size_t sharing, const float *x, const float *scale, const float *bias, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_hard_sigmoid_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_hard_swish_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_int8_conv(onnxi_compiler *compiler, const onnxi_int8_conv_params *params, const void *x, const int8_t *weights, void *y, void *workspace);
ONNX_LINKAGE onnxi_layer *onnxi_emit_int8_dense(onnxi_compiler *compiler, const onnxi_int8_dense_params *params, const void *x, const int8_t *weights, void *y, void *workspace);
ONNX_LINKAGE onnxi_layer *onnxi_emit_int8_depthwise(onnxi_compiler *compiler, const onnxi_int8_conv_params *params, const void *x, const int8_t *weights, void *y, void *workspace);
ONNX_LINKAGE onnxi_layer *onnxi_emit_int8_depthwise_packed(onnxi_compiler *compiler, const onnxi_int8_conv_params *params, const void *x, const int8_t *weights, void *y, void *workspace);
ONNX_LINKAGE onnxi_layer *onnxi_emit_int8_depthwise_wide(onnxi_compiler *compiler, const onnxi_int8_conv_params *params, const void *x, const int16_t *weights, void *y, void *workspace);
ONNX_LINKAGE onnxi_layer *onnxi_emit_interpolate_float(onnxi_compiler *compiler, const onnxi_interpolation_params *params, const float *x, float *y, float *workspace);
ONNX_LINKAGE onnxi_layer *onnxi_emit_is_inf_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, uint8_t *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_is_nan_floats(onnxi_compiler *compiler, const float *x, uint8_t *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_l1_norm_floats(onnxi_compiler *compiler, const onnxi_lines *lines, const float *x, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_l2_norm_floats(onnxi_compiler *compiler, const onnxi_lines *lines, const float *x, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_layer_norm_floats(onnxi_compiler *compiler, const onnxi_row_norm_params *params, const float *x, float *y, float *means, float *inverse_deviations);
ONNX_LINKAGE onnxi_layer *onnxi_emit_leaky_relu_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_libm_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_linear_model(onnxi_compiler *compiler, const onnxi_linear_model_params *params, const float *x, float *scores, int64_t *labels);
ONNX_LINKAGE onnxi_layer *onnxi_emit_log_softmax_floats(onnxi_compiler *compiler, const onnxi_lines *lines, const float *x, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_log_sum_exp_floats(onnxi_compiler *compiler, const onnxi_reduction *reduction, const float *x, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_look_up_bytes(onnxi_compiler *compiler, const uint8_t *table, const uint8_t *x, uint8_t *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_look_up_floats(onnxi_compiler *compiler, const float *table, const uint8_t *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_map_integers(onnxi_compiler *compiler, const onnxi_integer_map *map, const void *x, void *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_max_pool_float(onnxi_compiler *compiler, const onnxi_float_pool_params *params, const float *x, float *y, onnxi_inside_tap *taps);
ONNX_LINKAGE onnxi_layer *onnxi_emit_max_pool_int8(onnxi_compiler *compiler, const onnxi_byte_pool_params *params, const void *x, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_mish_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_mul_int8(onnxi_compiler *compiler, const onnxi_byte_pair_params *params, const void *a, const void *b, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_neg_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_normalize_features(onnxi_compiler *compiler, size_t rows, size_t features, int kind, const float *x, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_one_hot_lines(onnxi_compiler *compiler, const onnxi_one_hot_params *params, const void *indices, const void *values, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_quantize_floats(onnxi_compiler *compiler, const onnxi_quantization *params, const float *x, uint8_t *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_reciprocal_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_reduce_floats(onnxi_compiler *compiler, const onnxi_float_fold *fold, const onnxi_reduction *reduction, const float *x, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_reduce_integers(onnxi_compiler *compiler, const onnxi_integer_operation *operation, const onnxi_reduction *reduction, const void *x, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_rnn(onnxi_compiler *compiler, const onnxi_rnn_params *params, const onnxi_rnn_tensors *tensors, float *workspace);
ONNX_LINKAGE onnxi_layer *onnxi_emit_rnn_with_lengths(onnxi_compiler *compiler, const onnxi_rnn_params *params, const onnxi_rnn_tensors *tensors, const int32_t *lengths, int64_t *wide_lengths, float *workspace);
ONNX_LINKAGE onnxi_layer *onnxi_emit_running_sum_floats(onnxi_compiler *compiler, const onnxi_running_sum_params *params, const float *x, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_running_sum_integers(onnxi_compiler *compiler, const onnxi_integer_type *type, const onnxi_running_sum_params *params, const void *x, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_scale_features(onnxi_compiler *compiler, size_t rows, size_t features, const float *offsets, const float *scales, const float *x, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_select_elements(onnxi_compiler *compiler, const onnxi_nest *nest, size_t element_size, const uint8_t *condition, const void *a, const void *b, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_selu_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_shrink_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_sign_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_softmax_int8(onnxi_compiler *compiler, const onnxi_byte_softmax_params *params, const uint32_t *exponentials, const void *x, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_softmax_lines_floats(onnxi_compiler *compiler, const onnxi_lines *lines, const float *x, float *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_softplus_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_softsign_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_sums_to_floats(onnxi_compiler *compiler, void *values, size_t pixels, size_t channels, const float *scales, const float *biases, float low, float high);
ONNX_LINKAGE onnxi_layer *onnxi_emit_swish_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_thresholded_relu_floats(onnxi_compiler *compiler, const onnxi_unary_params *params, const float *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_tree_ensemble(onnxi_compiler *compiler, const onnxi_trees_params *params, const float *x, float *scores, int64_t *labels, uint8_t *has_vote);

#endif
/* clang-format on */
