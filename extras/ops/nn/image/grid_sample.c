/* GridSample, which reads an image at the points of a grid, and AffineGrid, which makes such grids.
 * A grid's coordinates run from -1 to 1, and each point lists them from the last axis to the first.
 */
#include "sample.h"

/* ---- GridSample ---- */

enum { GRID_INPUT_IMAGE, GRID_INPUT_GRID };

/* Before this opset an image has exactly two spatial axes. */
enum { GRID_ANY_RANK_OPSET = 20 };

static int32_t grid_sample_rank(onnx_call *call) {
  if (onnx_in(call, GRID_INPUT_IMAGE)->rank >= 0) return onnx_in(call, GRID_INPUT_IMAGE)->rank;
  if (onnx_in(call, GRID_INPUT_GRID)->rank >= 0) return onnx_in(call, GRID_INPUT_GRID)->rank;
  if (OPSET(call) < GRID_ANY_RANK_OPSET) return 4;
  return -1;
}

static void grid_sample_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, GRID_INPUT_IMAGE);
  const onnx_array *grid = onnx_in(call, GRID_INPUT_GRID);
  int32_t rank = grid_sample_rank(call);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, rank);
  if (rank < 0) return;
  if (rank < 3) {
    onnx_refuse(call, "the inputs must have rank 3 or more");
    return;
  }
  if (x->rank >= 0) {
    y->dims[0] = x->dims[0];
    y->dims[1] = x->dims[1];
  }
  if (!onnxi_has_rank(call, GRID_INPUT_GRID, rank, rank)) return;
  y->dims[0] = onnxi_size_match(call, y->dims[0], grid->dims[0], "the batch sizes");
  for (int32_t i = 2; i < rank; i++) y->dims[i] = grid->dims[i - 1];
  onnxi_size_match(call, grid->dims[rank - 1], rank - 2,
                   "the grid's last size and the spatial rank");
}

/* The last two names are those of earlier opsets. */
static int grid_sample_mode(onnx_call *call) {
  static const int modes[] = {ONNXI_SAMPLE_LINEAR, ONNXI_SAMPLE_NEAREST, ONNXI_SAMPLE_CUBIC,
                              ONNXI_SAMPLE_LINEAR, ONNXI_SAMPLE_CUBIC};
  return modes[onnxi_choice(call, "mode", "linear nearest cubic bilinear bicubic")];
}

/* Converts a coordinate to pixels. With aligned corners -1 and 1 are the centres of the outermost
 * pixels, and otherwise their outer edges. */
static double grid_to_pixels(const onnxi_sampler *sampler, onnxi_sample_input grid, size_t at,
                             int64_t size) {
  int64_t span = size;
  int shift = 1;
  if (sampler->aligns_corners) {
    span = size - 1;
    shift = 0;
  }
  /* A float is rounded at each step, since ties decide what is nearest. */
  if (grid.type == ONNX_FLOAT && sampler->mode == ONNXI_SAMPLE_NEAREST) {
    float scaled = (((const float *)grid.data)[at] + 1) * (float)span;
    return (double)(scaled - (float)shift) / 2;
  }
  return ((onnxi_sample_get(grid, at) + 1) * (double)span - shift) / 2;
}

static void grid_locate(onnxi_sampler *sampler, onnxi_sample_input grid, size_t point) {
  size_t rank = (size_t)sampler->rank;
  double coordinates[ONNXI_MAX_SPATIAL];
  for (size_t k = 0; k < rank; k++) {
    size_t axis = rank - 1 - k;
    coordinates[axis] = grid_to_pixels(sampler, grid, point * rank + k, sampler->dims[axis]);
  }
  onnxi_sampler_locate(sampler, coordinates);
}

static void grid_sample_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, GRID_INPUT_IMAGE);
  const onnx_array *output = onnx_out(call, 0);
  int mode = grid_sample_mode(call);
  if (input->type == ONNX_INT64 || input->type == ONNX_UINT64) /* Doubles cannot hold them all. */
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(input->type));
  int padding = onnxi_choice(call, "padding_mode", "zeros border reflection");
  onnxi_sampler sampler;
  if (!onnxi_sampler_start(call, &sampler, mode, padding)) return;
  onnxi_sample_input x = onnxi_sample_read(call, GRID_INPUT_IMAGE);
  onnxi_sample_input grid = onnxi_sample_read(call, GRID_INPUT_GRID);
  onnxi_sample_output y = onnxi_sample_write(call);
  if (!onnx_ready(call)) return;

  size_t channels = (size_t)input->dims[1];
  size_t area = onnxi_span(input, 2, input->rank);
  size_t points = onnxi_span(output, 2, output->rank);
  for (size_t image = 0; image < (size_t)input->dims[0]; image++) {
    for (size_t i = 0; i < points; i++) {
      grid_locate(&sampler, grid, image * points + i);
      for (size_t plane = image * channels; plane < (image + 1) * channels; plane++)
        onnxi_sample_put(y, plane * points + i, onnxi_sampler_value(&sampler, x, plane * area));
    }
  }
}

OPERATOR(GridSample, grid_sample_rule, grid_sample_kernel, 2, 0, 0)

/* ---- AffineGrid ---- */

enum { AFFINE_INPUT_THETA, AFFINE_INPUT_SIZE };
enum { AFFINE_MAX_SPATIAL = 3 };

static int affine_takes_spatial_rank(int64_t rank) { return rank == 2 || rank == 3; }

/* For an image of the size [N, C, spatial...] the grid is [N, spatial..., spatial rank]. */
static void affine_grid_rule(onnx_call *call) {
  const onnx_array *theta = onnx_in(call, AFFINE_INPUT_THETA);
  onnx_size size[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, AFFINE_INPUT_SIZE, NULL, size, ONNX_MAX_RANK);
  int has_theta = onnxi_has_rank(call, AFFINE_INPUT_THETA, 3, 3);
  int64_t rank = count;
  if (rank < 0 && has_theta && affine_takes_spatial_rank(theta->dims[1])) rank = theta->dims[1] + 2;
  onnx_array *y = onnx_shape_out(call, 0, theta->type, NULL, rank);
  if (rank < 0) return;
  int64_t spatial_rank = rank - 2;
  if (!affine_takes_spatial_rank(spatial_rank)) {
    onnx_refuse(call, "size must have 4 or 5 values");
    return;
  }
  if (count > 0) y->dims[0] = size[0];
  for (int64_t i = 2; i < count; i++) y->dims[i - 1] = size[i];
  y->dims[rank - 1] = spatial_rank;
  if (!has_theta) return;
  y->dims[0] = onnxi_size_match(call, y->dims[0], theta->dims[0], "the batch sizes");
  onnxi_size_match(call, theta->dims[1], spatial_rank, "theta's rows and the spatial rank");
  onnxi_size_match(call, theta->dims[2], spatial_rank + 1,
                   "theta's columns and the spatial rank plus 1");
}

/* The coordinate of the centre of a pixel. */
static double affine_pixel_centre(size_t pixel, size_t size, int aligns_corners) {
  if (!aligns_corners) return (2 * (double)pixel + 1) / (double)size - 1;
  if (size == 1) return -1;
  return 2 * (double)pixel / ((double)size - 1) - 1;
}

static void affine_grid_kernel(onnx_call *call) {
  const onnx_array *grid = onnx_out(call, 0);
  int aligns_corners = onnx_get_int(NODE(call), "align_corners", 0) != 0;
  onnxi_sample_input theta = onnxi_sample_read(call, AFFINE_INPUT_THETA);
  onnxi_sample_output y = onnxi_sample_write(call);
  if (!onnx_ready(call) || !y.data) return;
  size_t rank = grid->rank == 4 ? 2 : AFFINE_MAX_SPATIAL;
  size_t points = onnxi_elements(grid) / rank;
  for (size_t point = 0; point < points; point++) {
    /* Dividing the spatial axes out of the point's number leaves that of its image. */
    double centre[AFFINE_MAX_SPATIAL];
    size_t image = point;
    for (size_t k = 0; k < rank; k++) {
      size_t size = (size_t)grid->dims[rank - k];
      centre[k] = affine_pixel_centre(image % size, size, aligns_corners);
      image /= size;
    }
    for (size_t row = 0; row < rank; row++) {
      size_t row_start = (image * rank + row) * (rank + 1);
      double sum = onnxi_sample_get(theta, row_start + rank);
      for (size_t k = 0; k < rank; k++) sum += onnxi_sample_get(theta, row_start + k) * centre[k];
      onnxi_sample_put(y, point * rank + row, sum);
    }
  }
}

OPERATOR(AffineGrid, affine_grid_rule, affine_grid_kernel, 2, 0, 0)
