/* Gives the staged convolutions of kernels/simd/staged_conv.h their workspace and threads. */
#include "conv_staged.h"

#include "../kernels/simd/staged_conv.h"

/* Staging and storing cost about as much for an output as this many more taps would. */
enum { STAGING_COST_IN_TAPS = 32 };

static void staged_filter_task(void *job, size_t task) {
  onnxi_filter_share((const onnxi_staged_conv *)job, task);
}

static void convolve_by_filtering(onnx_call *call, onnxi_staged_conv *job) {
  onnxi_plan_filtering(job);
  uint32_t *offsets = (uint32_t *)onnx_workspace(call, job->filter.taps, sizeof *offsets);
  onnxi_segment *segments =
      (onnxi_segment *)onnx_workspace(call, job->filter.segment_count, sizeof *segments);
  job->staged = onnxi_aligned_floats(call, job->staged_size, job->tasks);
  if (!onnx_ready(call)) return;
  onnxi_list_staged_taps(job, offsets);
  onnxi_list_segments(job, segments);
  onnxi_parallel(call, job->tasks, staged_filter_task, job);
}

static void staging_task(void *job, size_t task) {
  onnxi_stage_share((const onnxi_staged_conv *)job, task);
}

static void convolve_by_products(onnx_call *call, onnxi_staged_conv *job,
                                 onnxi_product_batch *batch) {
  const onnxi_conv_params *conv = job->conv;
  onnxi_plan_staged_products(job, batch);
  uint32_t *offsets = (uint32_t *)onnx_workspace(call, job->filter.taps, sizeof *offsets);
  float *workspace = onnxi_plan_products(call, batch);
  job->staged = onnxi_aligned_floats(call, job->staged_size, 1);
  if (!onnx_ready(call)) return;
  onnxi_list_staged_taps(job, offsets);
  batch->first.b.data = job->staged;
  for (size_t image = 0; image < conv->images; image++) {
    onnxi_parallel(call, job->tasks, staging_task, job);
    onnxi_run_products(call, batch, workspace);
    job->x += conv->groups * conv->inputs * conv->input_size;
    batch->first.c += conv->groups * conv->outputs * conv->output_size;
  }
}

int onnxi_convolve_staged(onnx_call *call, const onnxi_conv_params *params,
                          onnxi_product_batch *batch) {
  const onnxi_simd *simd = onnxi_simd_of(call);
  if (!simd) return 0;
  onnxi_staged_conv job;
  if (!onnxi_start_staged_conv(&job, simd, params)) return 0;
  job.w = batch->first.a.data;
  job.x = batch->first.b.data;
  job.bias = batch->first.d.data;
  job.y = batch->first.c;
  size_t outputs = params->images * params->groups * params->outputs * params->output_size;
  job.tasks = onnxi_tasks_for(call, outputs, job.filter.taps + STAGING_COST_IN_TAPS);
  if (onnxi_suits_filtering(&job))
    convolve_by_filtering(call, &job);
  else
    convolve_by_products(call, &job, batch);
  return 1;
}
