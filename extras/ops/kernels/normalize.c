/* Normalizations: over the batch, a group of channels, a layer, a line or a neighbourhood.
 * A variance is taken around the mean, in a second pass, as E[x^2] - E[x]^2 cancels badly. */
#include "normalize.h"

#include "unary.h"

#include <math.h>

/* ---- What they share ---- */

static double norm_load(const onnxi_norm *norm, const void *array, size_t index) {
  if (norm->is_double) return ((const double *)array)[index];
  return (double)((const float *)array)[index];
}

static void norm_store(const onnxi_norm *norm, void *array, size_t index, double value) {
  if (norm->is_double)
    ((double *)array)[index] = value;
  else
    ((float *)array)[index] = (float)value;
}

static void norm_store_if_wanted(const onnxi_norm *norm, void *array, size_t index, double value) {
  if (array) norm_store(norm, array, index, value);
}

static double norm_sum(const onnxi_norm *norm, size_t at, size_t count) {
  if (!norm->is_double) return (double)onnxi_row_sum((const float *)norm->x + at, count);
  const double *x = (const double *)norm->x;
  double sum = 0;
  for (size_t i = at; i < at + count; i++) sum += x[i];
  return sum;
}

static double norm_squares(const onnxi_norm *norm, size_t at, size_t count, double center) {
  if (!norm->is_double)
    return (double)onnxi_row_squares((const float *)norm->x + at, count, (float)center);
  const double *x = (const double *)norm->x;
  double sum = 0;
  for (size_t i = at; i < at + count; i++) sum += (x[i] - center) * (x[i] - center);
  return sum;
}

/* Returns the moments of `runs` runs of `count` elements each, which start `step` apart. */
static onnxi_moments moments_of_runs(const onnxi_norm *norm, size_t at, size_t count, size_t runs,
                                     size_t step) {
  if (count == 0) runs = 0; /* An empty tensor may have a vast number of them. */
  double terms = (double)(count * runs);
  onnxi_moments moments = {0, 0};
  for (size_t i = 0; i < runs; i++) moments.mean += norm_sum(norm, at + i * step, count);
  moments.mean /= terms;
  for (size_t i = 0; i < runs; i++)
    moments.variance += norm_squares(norm, at + i * step, count, moments.mean);
  moments.variance /= terms;
  return moments;
}

static double norm_factor(const onnxi_norm *norm, onnxi_moments moments, size_t channel) {
  return norm_load(norm, norm->scale, channel) / sqrt(moments.variance + norm->epsilon);
}

/* Normalizes a run whose elements share one scale and one bias. */
static void normalize_run(const onnxi_norm *norm, size_t at, size_t count, onnxi_moments moments,
                          size_t channel) {
  double factor = norm_factor(norm, moments, channel);
  double offset = norm_load(norm, norm->bias, channel);
  if (!norm->is_double) {
    onnxi_affine map = {(float)moments.mean, (float)factor, (float)offset, norm->low, norm->high};
    onnxi_row_affine((float *)norm->y + at, (const float *)norm->x + at, count, map);
    return;
  }
  const double *x = (const double *)norm->x;
  double *y = (double *)norm->y;
  for (size_t i = at; i < at + count; i++) {
    double value = (x[i] - moments.mean) * factor + offset;
    y[i] = onnxi_clamp_double(value, (double)norm->low, (double)norm->high);
  }
}

/* ---- Batch normalization ---- */

/* Returns the moments that normalize a channel, and writes those outputs that are wanted. */
static onnxi_moments batch_norm_moments(const onnxi_batch_norm_params *params, size_t channel) {
  const onnxi_norm *norm = &params->norm;
  onnxi_moments given = {norm_load(norm, params->mean, channel),
                         norm_load(norm, params->variance, channel)};
  onnxi_moments used = given;
  if (params->training) {
    size_t sample = params->channels * params->plane;
    used = moments_of_runs(norm, channel * params->plane, params->plane, params->batch, sample);
  }
  double running_mean = used.mean + (given.mean - used.mean) * params->momentum;
  double running_variance = used.variance + (given.variance - used.variance) * params->momentum;
  norm_store_if_wanted(norm, params->running_mean, channel, running_mean);
  norm_store_if_wanted(norm, params->running_variance, channel, running_variance);
  norm_store_if_wanted(norm, params->batch_mean, channel, used.mean);
  norm_store_if_wanted(norm, params->batch_variance, channel, used.variance);
  return used;
}

void onnxi_batch_norm(const onnxi_batch_norm_params *params, size_t first, size_t end) {
  for (size_t channel = first; channel < end; channel++) {
    onnxi_moments moments = batch_norm_moments(params, channel);
    if (params->plane == 0) continue;
    for (size_t sample = 0; sample < params->batch; sample++) {
      size_t at = (sample * params->channels + channel) * params->plane;
      normalize_run(&params->norm, at, params->plane, moments, channel);
    }
  }
}

/* The workspace holds each channel's factor, and then each channel's offset. */
size_t onnxi_batch_norm_workspace_size(const onnxi_batch_norm_params *params) {
  return 2 * params->channels * sizeof(float);
}

void onnxi_batch_norm_prepare(const onnxi_batch_norm_params *params, float *workspace, size_t first,
                              size_t end) {
  const onnxi_norm *norm = &params->norm;
  float *factors = workspace;
  float *offsets = workspace + params->channels;
  for (size_t channel = first; channel < end; channel++) {
    onnxi_moments moments = batch_norm_moments(params, channel);
    double factor = norm_factor(norm, moments, channel);
    factors[channel] = (float)factor;
    offsets[channel] = (float)(norm_load(norm, norm->bias, channel) - moments.mean * factor);
  }
}

void onnxi_batch_norm_apply(const onnxi_batch_norm_params *params, const float *workspace,
                            size_t first, size_t end) {
  const onnxi_norm *norm = &params->norm;
  size_t channels = params->channels;
  onnxi_affine only_clamp = {0, 1, 0, norm->low, norm->high};
  for (size_t at = first * channels; at < end * channels; at += channels)
    onnxi_row_scaled((float *)norm->y + at, (const float *)norm->x + at, channels, only_clamp,
                     workspace, workspace + channels);
}

/* ---- Group normalization ---- */

void onnxi_group_norm(const onnxi_group_norm_params *params, size_t first, size_t end) {
  size_t size = params->planes * params->plane;
  for (size_t group = first; group < end; group++) {
    onnxi_moments moments = moments_of_runs(&params->norm, group * size, size, 1, 0);
    for (size_t i = group * params->planes; i < (group + 1) * params->planes; i++)
      normalize_run(&params->norm, i * params->plane, params->plane, moments,
                    i % params->parameters);
  }
}

/* ---- Layer normalization ---- */

static void layer_norm_floats(const onnxi_layer_norm_params *params, size_t row, double mean,
                              double factor) {
  const onnxi_norm *norm = &params->norm;
  size_t at = row * params->size;
  const float *scale = (const float *)norm->scale + row * params->scale_step;
  const float *bias = (const float *)norm->bias;
  if (bias) bias += row * params->bias_step;
  onnxi_affine map = {(float)mean, (float)factor, 0, norm->low, norm->high};
  onnxi_row_scaled((float *)norm->y + at, (const float *)norm->x + at, params->size, map, scale,
                   bias);
}

static void layer_norm_doubles(const onnxi_layer_norm_params *params, size_t row, double mean,
                               double factor) {
  const double *x = (const double *)params->norm.x;
  const double *scale = (const double *)params->norm.scale;
  const double *bias = (const double *)params->norm.bias;
  double *y = (double *)params->norm.y;
  size_t at = row * params->size;
  for (size_t i = 0; i < params->size; i++) {
    double offset = bias ? bias[row * params->bias_step + i] : 0;
    y[at + i] = (x[at + i] - mean) * factor * scale[row * params->scale_step + i] + offset;
  }
}

void onnxi_layer_norm(const onnxi_layer_norm_params *params, size_t first, size_t end) {
  const onnxi_norm *norm = &params->norm;
  size_t size = params->size;
  for (size_t row = first; row < end; row++) {
    double mean = 0;
    if (params->centered) mean = norm_sum(norm, row * size, size) / (double)size;
    double variance = norm_squares(norm, row * size, size, mean) / (double)size;
    double factor = 1 / sqrt(variance + norm->epsilon);
    norm_store_if_wanted(norm, params->mean, row, mean);
    norm_store_if_wanted(norm, params->inverse_deviation, row, factor);
    if (norm->is_double)
      layer_norm_doubles(params, row, mean, factor);
    else
      layer_norm_floats(params, row, mean, factor);
  }
}

/* ---- Lp normalization ---- */

static double lp_norm_of_line(const onnxi_lp_norm_params *params, size_t start, size_t end) {
  double sum = 0;
  for (size_t at = start; at < end; at += params->lines.inner) {
    double x = norm_load(&params->norm, params->norm.x, at);
    sum += params->p == 2 ? x * x : fabs(x);
  }
  return params->p == 2 ? sqrt(sum) : sum;
}

void onnxi_lp_norm(const onnxi_lp_norm_params *params) {
  const onnxi_norm *norm = &params->norm;
  const onnxi_lines *lines = &params->lines;
  for (size_t line = 0; line < lines->count; line++) {
    size_t start = onnxi_line_start(lines, line);
    size_t end = start + lines->size * lines->inner;
    double length = lp_norm_of_line(params, start, end);
    for (size_t at = start; at < end; at += lines->inner) {
      double value = length == 0 ? 0 : norm_load(norm, norm->x, at) / length;
      norm_store(norm, norm->y, at, value);
    }
  }
}

/* ---- Mean and variance normalization ---- */

void onnxi_moments_add_terms(const onnxi_norm *norm, const onnxi_moments_run *run) {
  for (size_t i = 0; i < run->count; i++)
    run->moments[i * run->moments_step].mean += norm_load(norm, norm->x, run->first + i);
}

void onnxi_moments_add_squares(const onnxi_norm *norm, const onnxi_moments_run *run) {
  for (size_t i = 0; i < run->count; i++) {
    onnxi_moments *moments = &run->moments[i * run->moments_step];
    double deviation = norm_load(norm, norm->x, run->first + i) - moments->mean;
    moments->variance += deviation * deviation;
  }
}

void onnxi_moments_normalize(const onnxi_norm *norm, const onnxi_moments_run *run) {
  for (size_t i = 0; i < run->count; i++) {
    const onnxi_moments *moments = &run->moments[i * run->moments_step];
    double deviation = norm_load(norm, norm->x, run->first + i) - moments->mean;
    double divisor = sqrt(moments->variance / run->terms) + norm->epsilon;
    norm_store(norm, norm->y, run->first + i, deviation / divisor);
  }
}

/* ---- Local response normalization ---- */

/* Two square roots give the usual exponent faster than pow does. */
static double lrn_power(double base, double exponent) {
  if (exponent == 0.75) return sqrt(base * sqrt(base));
  return pow(base, exponent);
}

void onnxi_lrn(const onnxi_lrn_params *params, size_t first, size_t end) {
  const onnxi_norm *norm = &params->norm;
  size_t step = params->plane;
  for (size_t plane = first; plane < end; plane++) {
    /* The neighbourhood reaches this many channels back and ahead. */
    size_t before = plane % params->channels;
    size_t after = params->channels - 1 - before;
    if (before > (params->size - 1) / 2) before = (size_t)((params->size - 1) / 2);
    if (after > params->size / 2) after = (size_t)(params->size / 2);

    for (size_t at = plane * step; at < (plane + 1) * step; at++) {
      double sum = 0;
      for (size_t i = at - before * step; i <= at + after * step; i += step) {
        double x = norm_load(norm, norm->x, i);
        sum += x * x;
      }
      double divisor = lrn_power(params->bias + params->alpha * sum, params->beta);
      norm_store(norm, norm->y, at, norm_load(norm, norm->x, at) / divisor);
    }
  }
}
