/* The operators of ai.onnx.ml that scale, fill in, pick and join numeric features. */
#include "scores.h"

#include <math.h>

/* ---- Element by element. The variant is the output's type, or 0 for the input's ---- */

static void numeric_feature_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (x->type == ONNX_STRING) onnx_refuse(call, "the input must hold numbers");
  onnxi_needs_outputs(call, 1);
  int32_t type = VARIANT(call) ? VARIANT(call) : x->type;
  onnx_shape_out(call, 0, type, x->dims, x->rank);
}

static void validate_per_feature(onnx_call *call, const char *name, size_t count) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size features = ONNX_UNKNOWN;
  if (x->rank == 0) features = 1;
  if (x->rank > 0) features = x->dims[x->rank - 1];
  int may_fit = count == 1 || features < 0 || features == (onnx_size)count;
  if (!count || !may_fit) onnx_refuse(call, "%s must have one item, or one for each feature", name);
}

static void binarizer_kernel(onnx_call *call) {
  double threshold = (double)onnx_get_float(NODE(call), "threshold", 0);
  size_t count = onnxi_elements(onnx_in(call, 0));
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  if (!onnx_ready(call)) return;
  for (size_t i = 0; i < count; i++) y[i] = x[i] > threshold ? 1 : 0;
}

static void scaler_rule(onnx_call *call) {
  size_t offsets = onnxi_floats_of(call, "offset").count;
  size_t scales = onnxi_floats_of(call, "scale").count;
  numeric_feature_rule(call);
  if (offsets) validate_per_feature(call, "offset", offsets);
  if (scales) validate_per_feature(call, "scale", scales);
}

/* A list may be missing, hold one value for all features, or hold one for each. */
static double value_for_feature(onnx_floats list, size_t feature, double fallback) {
  if (list.count == 0) return fallback;
  if (list.count == 1) return (double)list.data[0];
  return (double)list.data[feature];
}

static void scaler_kernel(onnx_call *call) {
  onnx_floats offsets = onnxi_floats_of(call, "offset");
  onnx_floats scales = onnxi_floats_of(call, "scale");
  size_t count = onnxi_elements(onnx_in(call, 0));
  size_t features = onnxi_feature_count(call);
  int is_double = onnx_in(call, 0)->type == ONNX_DOUBLE;
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  float *y = (float *)onnx_out(call, 0)->data;
  if (!onnx_ready(call)) return;

  for (size_t start = 0; start < count; start += features) {
    for (size_t i = 0; i < features; i++) {
      double difference = x[start + i] - value_for_feature(offsets, i, 0);
      /* It rounds as float arithmetic would, since a tree may compare the result exactly. */
      if (!is_double) difference = (double)(float)difference;
      y[start + i] = (float)(difference * value_for_feature(scales, i, 1));
    }
  }
}

static void imputer_rule(onnx_call *call) {
  int32_t type = onnx_in(call, 0)->type;
  numeric_feature_rule(call);
  if (onnx_is_float(type)) {
    const char *name = "imputed_value_floats";
    validate_per_feature(call, name, onnxi_floats_of(call, name).count);
  } else if (type) {
    const char *name = "imputed_value_int64s";
    validate_per_feature(call, name, onnxi_ints_of(call, name).count);
  }
}

static void impute_integers(onnx_call *call, const int64_t *x, int64_t *y, size_t count) {
  onnx_ints imputed = onnxi_ints_of(call, "imputed_value_int64s");
  int64_t missing = onnx_get_int(NODE(call), "replaced_value_int64", 0);
  for (size_t i = 0; i < count; i++)
    y[i] = x[i] == missing ? imputed.data[i % imputed.count] : x[i];
}

static void impute_reals(onnx_call *call, const double *x, double *y, size_t count) {
  onnx_floats imputed = onnxi_floats_of(call, "imputed_value_floats");
  double missing = (double)onnx_get_float(NODE(call), "replaced_value_float", 0);
  for (size_t i = 0; i < count; i++) {
    int is_missing = x[i] == missing || (isnan(x[i]) && isnan(missing));
    y[i] = is_missing ? (double)imputed.data[i % imputed.count] : x[i];
  }
}

static void imputer_kernel(onnx_call *call) {
  int32_t type = onnxi_lookup_type(onnx_in(call, 0)->type);
  size_t count = onnxi_elements(onnx_in(call, 0));
  const void *x = onnx_read_as(call, 0, type);
  void *y = onnx_write_as(call, 0, type);
  if (!onnx_ready(call)) return;
  if (type == ONNX_INT64)
    impute_integers(call, (const int64_t *)x, (int64_t *)y, count);
  else
    impute_reals(call, (const double *)x, (double *)y, count);
}

int onnxi_feature_norm_kind(onnx_call *call) { return onnxi_choice(call, "norm", "MAX L1 L2"); }

static void feature_normalizer_rule(onnx_call *call) {
  numeric_feature_rule(call);
  onnxi_has_rank(call, 0, 1, 2);
  onnxi_feature_norm_kind(call); /* This refuses an unknown norm. */
}

static double feature_norm(int kind, const double *x, size_t count) {
  if (kind == ONNXI_FEATURE_NORM_MAX) {
    double maximum = -HUGE_VAL;
    for (size_t i = 0; i < count; i++) maximum = fmax(maximum, x[i]);
    return maximum;
  }
  double sum = 0;
  if (kind == ONNXI_FEATURE_NORM_L1) {
    for (size_t i = 0; i < count; i++) sum += fabs(x[i]);
    return sum;
  }
  for (size_t i = 0; i < count; i++) sum += x[i] * x[i];
  return sqrt(sum);
}

static void feature_normalizer_kernel(onnx_call *call) {
  size_t count = onnxi_elements(onnx_in(call, 0));
  size_t features = onnxi_feature_count(call);
  int kind = onnxi_feature_norm_kind(call);
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  float *y = (float *)onnx_out(call, 0)->data;
  if (!onnx_ready(call)) return;

  for (size_t start = 0; start < count; start += features) {
    double norm = feature_norm(kind, x + start, features);
    if (norm == 0) norm = 1;
    for (size_t i = start; i < start + features; i++) y[i] = (float)(x[i] / norm);
  }
}

/* ---- Picking and joining features ---- */

static void feature_extractor_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, 1);
  onnx_array *y = onnx_out_like(call, 0, x);
  if (indices->type && indices->type != ONNX_INT64) onnx_refuse(call, "the indices must be int64");
  if (!onnxi_needs_outputs(call, 1) || !onnxi_has_rank(call, 0, 1, ONNX_MAX_RANK)) return;
  if (x->rank == 1) {
    /* As in onnxruntime, a vector is one sample. */
    y->rank = 2;
    y->dims[0] = 1;
  }
  y->dims[y->rank - 1] = onnxi_size_product(call, indices->dims, indices->rank);
}

static void feature_extractor_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *y = onnx_out(call, 0);
  const int64_t *indices = (const int64_t *)onnx_in(call, 1)->data;
  size_t size = onnxi_element_size(call, x->type);
  size_t features = onnxi_feature_count(call);
  size_t picked = (size_t)y->dims[y->rank - 1];
  if (!onnx_ready(call) || !picked) return;

  for (size_t i = 0; i < picked; i++) {
    if (indices[i] >= 0 && (uint64_t)indices[i] < features) continue;
    onnx_refuse(call, "index %lld is out of range for %zu features", (long long)indices[i],
                features);
    return;
  }
  size_t count = onnxi_elements(y);
  for (size_t i = 0; i < count; i++) {
    size_t source = i / picked * features + (size_t)indices[i % picked];
    memcpy((char *)y->data + i * size, (const char *)x->data + source * size, size);
  }
}

static void feature_vectorizer_rule(onnx_call *call) {
  onnx_ints widths = onnxi_ints_of(call, "inputdimensions");
  if (widths.count != NODE(call)->input.count)
    onnx_refuse(call, "inputdimensions must have an item for each input");
  onnx_size rows = ONNX_UNKNOWN;
  onnx_size columns = 0;
  for (size_t i = 0; i < widths.count; i++) {
    const onnx_array *x = onnx_in(call, i);
    if (!HAS_IN(call, i) || x->type == ONNX_STRING)
      onnx_refuse(call, "input %zu must hold numbers", i);
    if (widths.data[i] < 0) onnx_refuse(call, "inputdimensions must not be negative");
    if (onnxi_has_rank(call, i, 1, ONNX_MAX_RANK)) {
      onnx_size own_rows = x->rank == 1 ? 1 : x->dims[0];
      rows = onnxi_size_match(call, rows, own_rows, "the inputs' rows");
    }
    columns = onnxi_size_add(call, columns, widths.data[i]);
  }
  onnxi_needs_outputs(call, 1);
  const onnx_size dims[] = {rows, columns};
  onnx_shape_out(call, 0, ONNX_FLOAT, dims, 2);
}

/* Copies an input to the output's columns from `first` on, cut or padded with zeros to `width`. */
static void vectorize_input(onnx_call *call, size_t index, size_t first, size_t width) {
  const onnx_array *input = onnx_in(call, index);
  const onnx_array *y = onnx_out(call, 0);
  int32_t first_feature_axis = input->rank > 1 ? 1 : 0;
  size_t features = onnxi_span(input, first_feature_axis, input->rank);
  const double *x = (const double *)onnx_read_as(call, index, ONNX_DOUBLE);
  if (!onnx_ready(call) || !width) return;

  for (size_t row = 0; row < (size_t)y->dims[0]; row++) {
    float *to = (float *)y->data + row * (size_t)y->dims[1] + first;
    for (size_t i = 0; i < width; i++) to[i] = i < features ? (float)x[row * features + i] : 0;
  }
}

static void feature_vectorizer_kernel(onnx_call *call) {
  onnx_ints widths = onnxi_ints_of(call, "inputdimensions");
  size_t first = 0;
  for (size_t i = 0; i < widths.count; i++) {
    vectorize_input(call, i, first, (size_t)widths.data[i]);
    first += (size_t)widths.data[i];
  }
}

ML_OPERATOR(ArrayFeatureExtractor, feature_extractor_rule, feature_extractor_kernel, 2, 0, 0)
ML_OPERATOR(Binarizer, numeric_feature_rule, binarizer_kernel, 1, 0, 0)
ML_OPERATOR(FeatureVectorizer, feature_vectorizer_rule, feature_vectorizer_kernel, 1, 0, 0)
ML_OPERATOR(Imputer, imputer_rule, imputer_kernel, 1, 0, 0)
ML_OPERATOR(Normalizer, feature_normalizer_rule, feature_normalizer_kernel, 1, 0, ONNX_FLOAT)
ML_OPERATOR(Scaler, scaler_rule, scaler_kernel, 1, 0, ONNX_FLOAT)
