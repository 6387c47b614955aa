/* The steps that turn one query's scores into its attention weights. Not public.
 *
 * A row holds floats. Each step rounds its results to `type`, as the operators in the
 * specification's function body do. */
#ifndef ONNXC_OPS_WEIGHTS_H
#define ONNXC_OPS_WEIGHTS_H

#include "precision.h"

/* score = softcap * tanh(score / softcap). A cap that is not positive changes nothing. */
ONNX_LINKAGE void onnxi_cap_scores(int32_t type, float softcap, float *row, size_t count);
/* A row that is all masked, and so holds only minus infinity, becomes zeros. */
ONNX_LINKAGE void onnxi_softmax_scores(onnxi_isa isa, int32_t type, float *row, size_t count);

#endif
