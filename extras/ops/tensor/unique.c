/* Unique. Sorting the slices brings the equal ones together, and each run of them is a group. */
#include "sort.h"

enum { UNIQUE_VALUES, UNIQUE_INDICES, UNIQUE_INVERSE, UNIQUE_COUNTS };

/* An empty input takes no memory, so only this bounds the workspace for its slices. */
#define UNIQUE_MAX_EMPTY_SLICES ((size_t)1 << 20)

/* Sets `shape` to the input, which is taken as a vector if there is no axis. Returns the axis in
 * that shape, or -1. */
static int32_t unique_shape(onnx_call *call, onnx_array *shape) {
  const onnx_array *x = onnx_in(call, 0);
  *shape = *x;
  if (onnx_find_attribute(NODE(call), "axis")) return onnxi_data_axis(call, 0);
  shape->rank = 1;
  shape->dims[0] = onnxi_size_product(call, x->dims, x->rank);
  return 0;
}

static void unique_rule(onnx_call *call) {
  onnx_array shape;
  int32_t axis = unique_shape(call, &shape);
  onnx_array *values = onnx_out_like(call, UNIQUE_VALUES, &shape);
  onnx_size slice_count = ONNX_UNKNOWN;
  if (axis >= 0) {
    values->dims[axis] = ONNX_UNKNOWN;
    slice_count = shape.dims[axis];
  }
  onnx_shape_out(call, UNIQUE_INDICES, ONNX_INT64, NULL, 1);
  onnx_shape_out(call, UNIQUE_INVERSE, ONNX_INT64, &slice_count, 1);
  onnx_shape_out(call, UNIQUE_COUNTS, ONNX_INT64, NULL, 1);
}

typedef struct {
  onnxi_sort_slices slices;
  onnxi_sort_entry *entries; /* One for each slice. In the end, a key is a group's first slice. */
  size_t *group_of;          /* The group of each slice. */
  size_t group_count;
} unique_job;

/* A slice's key is that of its first element, which settles most comparisons. */
static void unique_sort_slices(const unique_job *job) {
  const onnxi_sort_slices *slices = &job->slices;
  int has_keys = slices->lines.count > 0 && slices->keys.type != ONNX_STRING;
  for (size_t i = 0; i < slices->lines.size; i++) {
    job->entries[i].key = has_keys ? onnxi_sort_key(slices->keys, i * slices->lines.inner) : 0;
    job->entries[i].index = i;
  }
  onnxi_sort_heap heap = {job->entries, slices->lines.size, slices};
  onnxi_heapify_entries(&heap);
  onnxi_sort_entries(&heap);
}

/* Numbers the groups in sorted order, or else in the order of their first slices. */
static void unique_number_groups(unique_job *job, int is_sorted) {
  size_t count = job->slices.lines.size;
  /* At first a group is named by its first slice, which either order meets before the others. */
  size_t first = 0;
  for (size_t i = 0; i < count; i++) {
    size_t slice = job->entries[i].index;
    if (i == 0 || onnxi_compare_slices(&job->slices, first, slice) != 0) first = slice;
    job->group_of[slice] = first;
  }
  job->group_count = 0;
  for (size_t i = 0; i < count; i++) {
    size_t slice = is_sorted ? job->entries[i].index : i;
    first = job->group_of[slice];
    if (slice == first) {
      job->entries[job->group_count].key = slice;
      job->group_of[slice] = job->group_count;
      job->group_count++;
    } else {
      job->group_of[slice] = job->group_of[first];
    }
  }
}

static void *unique_allocate(onnx_call *call, size_t index, int32_t axis, size_t group_count) {
  onnx_array *output = onnx_out(call, index);
  output->dims[axis] = (onnx_size)group_count;
  if (!HAS_OUT(call, index)) return NULL;
  return onnx_allocate_out(call, output);
}

/* Copies each group's first slice. Its elements have `size` bytes. */
static void unique_copy_values(const unique_job *job, char *y, const char *x, size_t size) {
  const onnxi_lines *lines = &job->slices.lines;
  for (size_t group = 0; group < job->group_count; group++) {
    size_t slice = (size_t)job->entries[group].key;
    for (size_t line = 0; line < lines->count; line += lines->inner) {
      size_t target = line * job->group_count + group * lines->inner;
      size_t source = line * lines->size + slice * lines->inner;
      memcpy(y + target * size, x + source * size, lines->inner * size);
    }
  }
}

static void unique_write_indices(onnx_call *call, const unique_job *job) {
  int64_t *indices = (int64_t *)unique_allocate(call, UNIQUE_INDICES, 0, job->group_count);
  int64_t *counts = (int64_t *)unique_allocate(call, UNIQUE_COUNTS, 0, job->group_count);
  int64_t *inverse = (int64_t *)onnx_out(call, UNIQUE_INVERSE)->data;
  for (size_t group = 0; group < job->group_count; group++) {
    if (indices) indices[group] = (int64_t)job->entries[group].key;
    if (counts) counts[group] = 0;
  }
  for (size_t slice = 0; slice < job->slices.lines.size; slice++) {
    if (inverse) inverse[slice] = (int64_t)job->group_of[slice];
    if (counts) counts[job->group_of[slice]]++;
  }
}

static onnxi_sort_keys unique_read_keys(onnx_call *call) {
  if (onnx_in(call, 0)->type != ONNX_STRING) return onnxi_read_sort_keys(call);
  onnxi_sort_keys strings = {onnx_read_as(call, 0, ONNX_STRING), ONNX_STRING};
  return strings;
}

static void unique_kernel(onnx_call *call) {
  onnx_array x;
  int32_t axis = unique_shape(call, &x);
  unique_job job;
  job.slices.keys = unique_read_keys(call);
  job.slices.lines = onnxi_lines_of(&x, axis, axis + 1);
  size_t count = job.slices.lines.size;
  size_t size = onnxi_element_size(call, x.type);
  if (job.slices.lines.count == 0 && count > UNIQUE_MAX_EMPTY_SLICES)
    onnx_unsupported(call, "an empty input has more than 2^20 slices");
  job.entries = (onnxi_sort_entry *)onnx_workspace(call, count, sizeof *job.entries);
  job.group_of = (size_t *)onnx_workspace(call, count, sizeof *job.group_of);
  if (!onnx_ready(call)) return;

  unique_sort_slices(&job);
  unique_number_groups(&job, onnx_get_int(NODE(call), "sorted", 1) != 0);
  char *values = (char *)unique_allocate(call, UNIQUE_VALUES, axis, job.group_count);
  if (values) unique_copy_values(&job, values, (const char *)x.data, size);
  unique_write_indices(call, &job);
}

OPERATOR(Unique, unique_rule, unique_kernel, 1, 0, 0)
