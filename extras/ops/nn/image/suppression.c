/* NonMaxSuppression. For each class it takes the boxes in the order of their scores, and drops
 * those that overlap one which it has kept. */
#include "../../runtime/family.h"

#include <math.h>

enum { NMS_BOXES, NMS_SCORES, NMS_MAX_PER_CLASS, NMS_IOU_THRESHOLD, NMS_SCORE_THRESHOLD };

/* A box is two opposite corners, or a centre and its sizes. */
enum { NMS_BOX_LENGTH = 4 };

/* The columns of the output. */
enum { NMS_BATCH_INDEX, NMS_CLASS_INDEX, NMS_BOX_INDEX, NMS_COLUMNS };

static void suppression_rule(onnx_call *call) {
  const onnx_array *boxes = onnx_in(call, NMS_BOXES);
  const onnx_array *scores = onnx_in(call, NMS_SCORES);
  onnx_array *y = onnx_shape_out(call, 0, ONNX_INT64, NULL, 2);
  y->dims[1] = NMS_COLUMNS;
  int has_boxes = onnxi_has_rank(call, NMS_BOXES, 3, 3);
  int has_scores = onnxi_has_rank(call, NMS_SCORES, 3, 3);
  if (has_boxes) onnxi_size_match(call, boxes->dims[2], NMS_BOX_LENGTH, "a box's length and 4");
  if (!has_boxes || !has_scores) return;
  onnxi_size_match(call, boxes->dims[0], scores->dims[0], "the batch sizes");
  onnxi_size_match(call, boxes->dims[1], scores->dims[2], "the numbers of boxes and of scores");
}

/* ---- Overlap ---- */

typedef struct {
  float low;
  float high;
} box_interval;

static inline box_interval box_along(const float *box, size_t axis, int is_centred) {
  float first = box[axis];
  float second = box[axis + 2];
  box_interval interval;
  if (is_centred) {
    interval.low = first - second / 2;
    interval.high = first + second / 2;
  } else if (first < second) {
    interval.low = first;
    interval.high = second;
  } else {
    interval.low = second;
    interval.high = first;
  }
  return interval;
}

static float box_intersection_over_union(const float *a, const float *b, int is_centred) {
  const float *boxes[2] = {a, b};
  float areas[2] = {1, 1};
  float intersection = 1;
  for (size_t axis = 0; axis < 2; axis++) {
    box_interval shared = {-INFINITY, INFINITY};
    for (size_t i = 0; i < 2; i++) {
      box_interval own = box_along(boxes[i], axis, is_centred);
      areas[i] *= own.high - own.low;
      if (own.low > shared.low) shared.low = own.low;
      if (own.high < shared.high) shared.high = own.high;
    }
    if (shared.high <= shared.low) return 0;
    intersection *= shared.high - shared.low;
  }
  return intersection / (areas[0] + areas[1] - intersection);
}

/* ---- A heap of boxes, with the best at its top ---- */

/* A higher score goes first, and of equal scores the earlier box. */
static int box_precedes(const float *scores, size_t a, size_t b) {
  return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
}

static void box_sift_down(size_t *heap, size_t count, size_t parent, const float *scores) {
  size_t box = heap[parent];
  while (2 * parent + 1 < count) {
    size_t child = 2 * parent + 1;
    if (child + 1 < count && box_precedes(scores, heap[child + 1], heap[child])) child++;
    if (!box_precedes(scores, heap[child], box)) break;
    heap[parent] = heap[child];
    parent = child;
  }
  heap[parent] = box;
}

/* ---- The kernel ---- */

typedef struct {
  int is_centred;
  double max_per_class;
  double iou_threshold;
  double score_threshold;
  int has_score_threshold;
  size_t box_count; /* The boxes in each image. */
  size_t *heap;
} suppression_job;

static int suppression_drops(const suppression_job *job, const float *boxes, size_t box,
                             const size_t *kept, size_t kept_count) {
  for (size_t i = 0; i < kept_count; i++) {
    float overlap = box_intersection_over_union(boxes + box * NMS_BOX_LENGTH,
                                                boxes + kept[i] * NMS_BOX_LENGTH, job->is_centred);
    if ((double)overlap > job->iou_threshold) return 1;
  }
  return 0;
}

/* Lists the boxes that are kept for one class of one image, and returns how many they are. */
static size_t suppress_class(const suppression_job *job, const float *boxes, const float *scores,
                             size_t *kept) {
  size_t *heap = job->heap;
  size_t candidates = 0;
  for (size_t box = 0; box < job->box_count; box++)
    if (!job->has_score_threshold || (double)scores[box] > job->score_threshold)
      heap[candidates++] = box;
  for (size_t i = candidates / 2; i > 0; i--) box_sift_down(heap, candidates, i - 1, scores);

  size_t kept_count = 0;
  while (candidates > 0 && (double)kept_count < job->max_per_class) {
    size_t best = heap[0];
    candidates--;
    heap[0] = heap[candidates];
    box_sift_down(heap, candidates, 0, scores);
    if (!suppression_drops(job, boxes, best, kept, kept_count)) kept[kept_count++] = best;
  }
  return kept_count;
}

static void suppression_read_options(onnx_call *call, suppression_job *job) {
  memset(job, 0, sizeof *job);
  job->is_centred = onnx_get_int(NODE(call), "center_point_box", 0) != 0;
  onnxi_in_scalar(call, NMS_MAX_PER_CLASS, &job->max_per_class);
  onnxi_in_scalar(call, NMS_IOU_THRESHOLD, &job->iou_threshold);
  job->has_score_threshold = onnxi_in_scalar(call, NMS_SCORE_THRESHOLD, &job->score_threshold);
  int is_valid = job->iou_threshold >= 0 && job->iou_threshold <= 1;
  if (!is_valid) onnx_refuse(call, "iou_threshold must be from 0 to 1");
}

static void suppression_kernel(onnx_call *call) {
  suppression_job job;
  suppression_read_options(call, &job);
  const float *boxes = (const float *)onnx_read_as(call, NMS_BOXES, ONNX_FLOAT);
  const float *scores = (const float *)onnx_read_as(call, NMS_SCORES, ONNX_FLOAT);
  const onnx_array *shape = onnx_in(call, NMS_SCORES);
  size_t score_count = onnxi_elements(shape);
  size_t classes = (size_t)shape->dims[1];
  if (score_count > 0) job.box_count = (size_t)shape->dims[2];
  job.heap = (size_t *)onnx_workspace(call, job.box_count, sizeof *job.heap);
  size_t *kept = (size_t *)onnx_workspace(call, score_count, sizeof *kept);
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;

  /* A kept box is recorded as the offset of its score, which tells its image and class too. */
  size_t found = 0;
  for (size_t start = 0; start < score_count; start += job.box_count) {
    size_t image = start / job.box_count / classes;
    const float *image_boxes = boxes + image * job.box_count * NMS_BOX_LENGTH;
    size_t count = suppress_class(&job, image_boxes, scores + start, kept + found);
    for (size_t i = 0; i < count; i++) kept[found + i] += start;
    found += count;
  }

  onnx_array *output = onnx_out(call, 0);
  output->dims[0] = (onnx_size)found;
  int64_t *y = (int64_t *)onnx_allocate_out(call, output);
  if (!y) return;
  for (size_t i = 0; i < found; i++) {
    int64_t *row = y + i * NMS_COLUMNS;
    row[NMS_BATCH_INDEX] = (int64_t)(kept[i] / job.box_count / classes);
    row[NMS_CLASS_INDEX] = (int64_t)(kept[i] / job.box_count % classes);
    row[NMS_BOX_INDEX] = (int64_t)(kept[i] % job.box_count);
  }
}

OPERATOR(NonMaxSuppression, suppression_rule, suppression_kernel, 2, 0, 0)
