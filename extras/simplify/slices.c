/* The pass that merges Slices. */
#include "simplifier.h"

/* A Slice's lists, in the order of its inputs after the data. */
enum { BOUND_STARTS, BOUND_ENDS, BOUND_AXES, BOUND_STEPS, BOUND_LISTS };
static const char *const slice_list_names[BOUND_LISTS] = {"starts", "ends", "axes", "steps"};

/* Before this opset the lists are attributes, and there are no steps. */
enum { BOUNDS_AS_INPUTS_OPSET = 10 };

/* The lists of up to two Slices, one after the other. */
typedef struct {
  int64_t count;
  int64_t lists[BOUND_LISTS][2 * ONNX_MAX_RANK];
} merged_slices;

/* Reads one list and returns its length, or -1 if it is unknown. Axes and steps that are left out
 * get `count` default values. */
static int64_t read_slice_list(onnx_rewriter *rw, const onnx_step *slice, size_t list,
                               int64_t count, int64_t *values) {
  size_t input = 1 + list;
  if (onnxi_has_input(slice, input))
    return onnx_read_constant(rw, onnx_input(slice, input), ONNX_INT64, values, ONNX_MAX_RANK);

  const onnx_ints *attribute = NULL;
  if (slice->opset < BOUNDS_AS_INPUTS_OPSET && list != BOUND_STEPS)
    attribute = onnx_get_ints(slice->node, slice_list_names[list]);
  if (attribute) {
    if (attribute->count > ONNX_MAX_RANK) return -1;
    for (size_t i = 0; i < attribute->count; i++) values[i] = attribute->data[i];
    return attribute->count;
  }

  if (list == BOUND_STARTS || list == BOUND_ENDS) return -1;
  for (int64_t i = 0; i < count; i++) values[i] = list == BOUND_AXES ? i : 1;
  return count;
}

/* Returns 0 unless all of the Slice's lists are known, and of one length. */
static int append_slice_lists(onnx_rewriter *rw, const onnx_step *slice, merged_slices *merged) {
  int64_t *starts = merged->lists[BOUND_STARTS] + merged->count;
  int64_t count = read_slice_list(rw, slice, BOUND_STARTS, 0, starts);
  if (count < 1) return 0;
  for (size_t list = BOUND_ENDS; list < BOUND_LISTS; list++) {
    int64_t *values = merged->lists[list] + merged->count;
    if (read_slice_list(rw, slice, list, count, values) != count) return 0;
  }
  merged->count += count;
  return 1;
}

/* Counts the axes from the front if the rank is known, and says whether they surely differ. */
static int resolve_distinct_axes(int64_t *axes, int64_t count, int32_t rank) {
  for (int64_t i = 0; i < count; i++) {
    if (axes[i] < 0 && rank > 0) axes[i] += rank;
    for (int64_t k = 0; k < i; k++) {
      int count_from_opposite_ends = (axes[k] < 0) != (axes[i] < 0);
      if (axes[k] == axes[i] || count_from_opposite_ends) return 0;
    }
  }
  return 1;
}

/* Slice(Slice(x, some axes), other axes) -> Slice(x, all of them) */
SIMPLIFY_PASS(fuse_consecutive_slices, "Slice", 0, "Merge Slices of different axes") {
  const onnx_value *middle = onnx_input(step, 0);
  const onnx_step *before = onnx_sole_producer(middle, "Slice");
  if (!before) return 0;
  merged_slices merged;
  merged.count = 0;
  if (!append_slice_lists(rw, before, &merged)) return 0;
  if (!append_slice_lists(rw, step, &merged)) return 0;
  if (!resolve_distinct_axes(merged.lists[BOUND_AXES], merged.count, middle->rank)) return 0;

  onnx_node *slice = onnxi_node_of(rw, "Slice", &onnx_input(before, 0)->name, 1);
  for (size_t list = 0; list < BOUND_LISTS; list++) {
    const char *name = slice_list_names[list];
    if (step->opset >= BOUNDS_AS_INPUTS_OPSET) {
      onnx_string constant = onnxi_add_ints(rw, step, merged.lists[list], merged.count, name);
      onnx_set_input(rw->ctx, slice, 1 + list, constant);
    } else if (list != BOUND_STEPS) {
      onnx_set_ints(rw->ctx, slice, name, merged.lists[list], (size_t)merged.count);
    }
  }
  return onnx_commit(rw, step, slice);
}
