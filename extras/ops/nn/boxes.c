/* Boxes in object detection: pooling what lies in each, and dropping those that overlap. */
#include "../runtime/family.h"

#include <math.h>

/* ---- MaxRoiPool ---- */

static void max_roi_pool_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *rois = onnx_in(call, 1);
  const onnx_ints *shape = onnx_get_ints(NODE(call), "pooled_shape");
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, 4);
  if (!shape || shape->count != 2 || shape->data[0] < 1 || shape->data[1] < 1) {
    onnx_refuse(call, "pooled_shape must have 2 positive values");
    return;
  }
  y->dims[2] = shape->data[0];
  y->dims[3] = shape->data[1];
  if (onnxi_has_rank(call, 0, 4, 4)) y->dims[1] = x->dims[1];
  if (!onnxi_has_rank(call, 1, 2, 2)) return;
  y->dims[0] = rois->dims[0];
  onnxi_size_match(call, rois->dims[1], 5, "a region's length and 5");
}

/* The pixels of a bin, from range[0] to before range[1]. A region includes both of its corners. */
static void box_bin(float low, float high, size_t bin, onnx_size bins, onnx_size size,
                    size_t *range) {
  float start = roundf(low), length = fmaxf(roundf(high) - start + 1, 1) / (float)bins;
  float ends[2] = {floorf((float)bin * length), ceilf((float)(bin + 1) * length)};
  for (size_t i = 0; i < 2; i++) {
    double at = (double)start + (double)ends[i];
    range[i] = at >= (double)size ? (size_t)size : at > 0 ? (size_t)at : 0;
  }
}

static void max_roi_pool_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0), *output = onnx_out(call, 0);
  const float *x = (const float *)onnx_read_as(call, 0, ONNX_FLOAT);
  const float *box = (const float *)onnx_read_as(call, 1, ONNX_FLOAT);
  float *y = (float *)onnx_write_as(call, 0, ONNX_FLOAT);
  float scale = onnx_get_float(NODE(call), "spatial_scale", 1);
  if (!onnxi_is_float(input->type))
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(input->type));
  if (!onnx_ready(call) || !y || !onnxi_elements(output)) return;
  size_t channels = (size_t)input->dims[1], width = (size_t)input->dims[3];
  size_t area = onnxi_span(input, 2, 4), bins = onnxi_span(output, 2, 4);
  for (int64_t region = 0; region < output->dims[0]; region++, box += 5, y += channels * bins) {
    if (!(box[0] >= 0 && (double)box[0] < (double)input->dims[0])) {
      onnx_refuse(call, "the batch index of region %lld is out of range", (long long)region);
      return;
    }
    for (size_t bin = 0, rows[2], columns[2]; bin < bins; bin++) {
      box_bin(box[2] * scale, box[4] * scale, bin / (size_t)output->dims[3], output->dims[2],
              input->dims[2], rows);
      box_bin(box[1] * scale, box[3] * scale, bin % (size_t)output->dims[3], output->dims[3],
              input->dims[3], columns);
      int is_empty = rows[0] >= rows[1] || columns[0] >= columns[1];
      for (size_t c = 0; c < channels; c++) {
        const float *plane = x + ((size_t)box[0] * channels + c) * area;
        float most = is_empty ? 0 : -INFINITY;
        for (size_t row = rows[0]; !is_empty && row < rows[1]; row++)
          for (size_t i = row * width + columns[0]; i < row * width + columns[1]; i++)
            most = plane[i] > most ? plane[i] : most;
        y[c * bins + bin] = most;
      }
    }
  }
}

/* ---- NonMaxSuppression ---- */

static void suppression_rule(onnx_call *call) {
  const onnx_array *boxes = onnx_in(call, 0), *scores = onnx_in(call, 1);
  onnx_shape_out(call, 0, ONNX_INT64, NULL, 2)->dims[1] = 3;
  int has_boxes = onnxi_has_rank(call, 0, 3, 3), has_scores = onnxi_has_rank(call, 1, 3, 3);
  if (has_boxes) onnxi_size_match(call, boxes->dims[2], 4, "a box's length and 4");
  if (!has_boxes || !has_scores) return;
  onnxi_size_match(call, boxes->dims[0], scores->dims[0], "the batch sizes");
  onnxi_size_match(call, boxes->dims[1], scores->dims[2], "the numbers of boxes and of scores");
}

/* Intersection over union. A box is two opposite corners, or a centre and its sizes. */
static float box_overlap(const float *a, const float *b, int is_centred) {
  const float *boxes[2] = {a, b};
  float areas[2] = {1, 1}, shared = 1;
  for (size_t axis = 0; axis < 2; axis++) {
    float low = -INFINITY, high = INFINITY;
    for (size_t i = 0; i < 2; i++) {
      float p = boxes[i][axis], q = boxes[i][axis + 2];
      float from = is_centred ? p - q / 2 : (p < q ? p : q);
      float to = is_centred ? p + q / 2 : (p < q ? q : p);
      areas[i] *= to - from;
      low = from > low ? from : low;
      high = to < high ? to : high;
    }
    if (!(high > low)) return 0;
    shared *= high - low;
  }
  return shared / (areas[0] + areas[1] - shared);
}

/* A higher score goes first, and of equal scores the earlier box. */
static int box_precedes(const float *scores, size_t a, size_t b) {
  return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
}

static void box_sift(size_t *heap, size_t count, size_t at, const float *scores) {
  size_t moved = heap[at];
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && box_precedes(scores, heap[child + 1], heap[child]);
    if (!box_precedes(scores, heap[child], moved)) break;
    heap[at] = heap[child];
  }
  heap[at] = moved;
}

static void suppression_kernel(onnx_call *call) {
  const onnx_array *shape = onnx_in(call, 1);
  onnx_array *output = onnx_out(call, 0);
  int is_centred = onnx_get_int(NODE(call), "center_point_box", 0) != 0;
  double most = 0, overlap = 0, least = 0;
  onnxi_in_scalar(call, 2, &most);
  onnxi_in_scalar(call, 3, &overlap);
  int has_least = onnxi_in_scalar(call, 4, &least);
  if (!(overlap >= 0 && overlap <= 1)) onnx_refuse(call, "iou_threshold must be from 0 to 1");
  const float *boxes = (const float *)onnx_read_as(call, 0, ONNX_FLOAT);
  const float *scores = (const float *)onnx_read_as(call, 1, ONNX_FLOAT);
  size_t total = onnxi_elements(shape), count = total ? (size_t)shape->dims[2] : 0, found = 0;
  size_t classes = (size_t)shape->dims[1];
  size_t *heap = (size_t *)onnx_workspace(call, count, sizeof *heap);
  size_t *kept = (size_t *)onnx_workspace(call, total, sizeof *kept); /* places in `scores` */
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  for (size_t row = 0; row < total; row += count) {
    const float *own = boxes + row / count / classes * count * 4;
    size_t size = 0, first = found;
    for (size_t i = row; i < row + count; i++)
      if (!has_least || (double)scores[i] > least) heap[size++] = i;
    for (size_t i = size / 2; i--;) box_sift(heap, size, i, scores);
    while (size && (double)(found - first) < most) {
      size_t best = heap[0], k = first;
      heap[0] = heap[--size];
      box_sift(heap, size, 0, scores);
      while (k < found && !((double)box_overlap(own + (best - row) * 4, own + (kept[k] - row) * 4,
                                                is_centred) > overlap))
        k++;
      if (k == found) kept[found++] = best;
    }
  }
  output->dims[0] = (onnx_size)found;
  int64_t *y = (int64_t *)onnx_allocate_out(call, output);
  for (size_t i = 0; y && i < found; i++) {
    y[3 * i] = (int64_t)(kept[i] / count / classes);
    y[3 * i + 1] = (int64_t)(kept[i] / count % classes);
    y[3 * i + 2] = (int64_t)(kept[i] % count);
  }
}

OPERATOR(MaxRoiPool, max_roi_pool_rule, max_roi_pool_kernel, 2, 0, 0)
OPERATOR(NonMaxSuppression, suppression_rule, suppression_kernel, 2, 0, 0)
