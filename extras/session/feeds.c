/* A run's feeds and fetches: finding their slots, and validating what the caller gives. */
#include "program.h"

enum {
  FEED_MAX_DEPTH = 2, /* The deepest tensors are those of a map in a sequence. */
  FEED_MAX_ALIGNMENT = 8
};

/* A failure lists the `choices`, which are the graph's inputs or outputs. */
static onnxi_slot *slot_or_choices(onnx_context *ctx, const onnxi_program *program,
                                   const char *name, const onnx_value_infos *choices,
                                   const char *what) {
  onnx_string wanted = onnx_text(name);
  onnxi_slot *slot = (onnxi_slot *)onnx_map_get(&program->names, wanted);
  if (onnx_failed(ctx)) return NULL;
  if (slot) return slot;

  char list[200];
  size_t size = 0;
  const char *separator = "";
  for (size_t i = 0; i < choices->count; i++) {
    size += onnxi_format(list + size, sizeof list - size, "%s%.*s", separator,
                         ONNX_FORMAT(choices->data[i]->name));
    separator = ", ";
  }
  onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the model has no value '%.*s'; its %s are: %s",
            ONNX_FORMAT(wanted), what, size ? list : "none");
  return NULL;
}

onnxi_slot *onnxi_slot_to_fetch(onnx_context *ctx, const onnxi_program *program, const char *name) {
  return slot_or_choices(ctx, program, name, &program->graph->output, "outputs");
}

/* ---- Validating a feed ---- */

static int is_complete_tensor(const onnx_array *tensor) {
  int64_t count = onnx_array_count(tensor);
  int has_type = onnx_data_type_bits(tensor->type) || tensor->type == ONNX_STRING;
  return count >= 0 && has_type && (tensor->data || count == 0);
}

/* Whether an array, and each of its items, has all that a kernel will read. */
static int is_complete_array(const onnx_array *array, int depth) {
  if (!array || depth > FEED_MAX_DEPTH || array->kind > ONNX_IS_NOTHING) return 0;
  if (array->kind == ONNX_IS_TENSOR) return is_complete_tensor(array);
  if (array->kind == ONNX_IS_NOTHING) return depth == 0;
  for (int64_t i = 0; i < array->count; i++)
    if (!array->items || !is_complete_array(array->items[i], depth + 1)) return 0;
  if (array->kind == ONNX_IS_SEQUENCE) return array->count >= 0;

  /* A map has two items: its keys, and as many values. */
  if (array->count != 2) return 0;
  int64_t key_count = onnx_array_count(array->items[0]);
  return key_count >= 0 && key_count == onnx_array_count(array->items[1]);
}

/* Compares the kind, and the type and shape of a tensor, as far as they are declared. */
static int feed_fits_declaration(const onnx_array *given, const onnx_array *declared) {
  if (declared->type) {
    if (given->kind == ONNX_IS_NOTHING) return declared->optional;
    if (given->kind != declared->kind) return 0;
    if (given->kind == ONNX_IS_TENSOR && given->type != declared->type) return 0;
  }
  if (given->kind != ONNX_IS_TENSOR || declared->rank < 0) return 1;
  if (given->rank != declared->rank) return 0;
  for (int32_t i = 0; i < declared->rank; i++)
    if (declared->dims[i] >= 0 && declared->dims[i] != given->dims[i]) return 0;
  return 1;
}

/* The feed must be complete, and the declaration must have a type. */
static void validate_feed_items(onnx_context *ctx, const onnx_feed *feed,
                                const onnx_array *declared) {
  const onnx_array *given = &feed->value;
  const onnx_array *const *items = given->items;
  const char *type_name = onnx_data_type_name(declared->type);
  if (given->kind == ONNX_IS_SEQUENCE && !declared->of_maps) {
    for (int64_t i = 0; i < given->count; i++)
      if (items[i]->kind != ONNX_IS_TENSOR || items[i]->type != declared->type)
        onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' must hold tensors of %s", feed->name, type_name);
  } else if (given->kind == ONNX_IS_MAP) {
    if (items[0]->type != declared->key_type || items[1]->type != declared->type)
      onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' must map %s to %s", feed->name,
                onnx_data_type_name(declared->key_type), type_name);
  }
}

onnxi_slot *onnxi_slot_to_feed(onnx_context *ctx, const onnxi_program *program,
                               const onnx_feed *feed) {
  onnxi_slot *slot = slot_or_choices(ctx, program, feed->name, &program->graph->input, "inputs");
  if (!slot) return NULL;
  onnx_array declared;
  onnxi_array_of_type(ctx, &declared, slot->info ? &slot->info->type : NULL);
  if (!declared.type && slot->weight) declared.type = slot->weight->data_type;

  if (!feed_fits_declaration(&feed->value, &declared)) {
    char declared_text[80];
    char given_text[80];
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' must be %s, but is %s", feed->name,
              onnx_describe_array(&declared, declared_text, sizeof declared_text),
              onnx_describe_array(&feed->value, given_text, sizeof given_text));
  } else if (!is_complete_array(&feed->value, 0)) {
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' lacks a valid type, a shape or its data", feed->name);
  } else if (declared.type) {
    validate_feed_items(ctx, feed, &declared);
  }
  if (slot->fed) onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' is fed twice", feed->name);
  if (onnx_failed(ctx)) return NULL;
  return slot;
}

int onnxi_is_feed_aligned(const onnx_array *tensor) {
  size_t alignment = (size_t)onnx_data_type_bits(tensor->type) / 8;
  if (alignment > FEED_MAX_ALIGNMENT) alignment = FEED_MAX_ALIGNMENT;
  return alignment == 0 || (uintptr_t)tensor->data % alignment == 0;
}
