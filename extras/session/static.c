/* The static session. At creation it applies each rule, and gives every value and workspace a
 * region in one arena. A run then changes no shape and allocates nothing.
 *
 * Small results that need no input's data, such as shapes, are computed while planning, since later
 * rules depend on them. Weights are never converted ahead of a run. Quantized layers are fused
 * first, so the values within them get neither an array nor a region. */
#include "integer_groups.h"
#include "memory_plan.h"
#include "program.h"

enum {
  STATIC_MAX_FOLDED_FLOATS = 8, /* in a result that is computed while planning */
  STATIC_MAX_LIVE_VALUES = 1024,
  STATIC_MAX_FIRST_FIT_OUTPUTS = 64, /* A node's later outputs each go behind the one before. */
  STATIC_CONTEXT_ALIGNMENT = 8       /* onnx_alloc rounds sizes up to this. */
};

/* What a slot's `value` points to, once the slot is planned. */
typedef struct {
  onnx_array array;
  onnxi_region *region; /* null if the data lies elsewhere: a weight, a feed, or a view of one */
} planned_value;

typedef struct {
  onnx_context *ctx;
  onnxi_program *program;
  const onnx_array **inputs; /* These three lists serve each call in turn. */
  onnx_array **outputs;
  onnx_array *trial_outputs;
  onnxi_memory_plan plan;
  char *arena;     /* null while planning */
  char *workspace; /* the unused part of the running call's */
  char *workspace_end;
  size_t workspace_size; /* what the call that is being planned has asked for */
  size_t copied_weights; /* the bytes of those that measuring has counted and not copied */
  size_t dense_weights;  /* the same for sparse weights */
  onnxi_region *latest_region;
  int measuring;
  void (*observe)(void *user, const onnx_node *node, int done);
  void *user;
} static_session;

static planned_value *planned_value_of(const onnxi_slot *slot) {
  return (planned_value *)(void *)slot->value;
}

/* ---- The driver: what a call may ask of the session ---- */

/* While a call is planned, its requests for workspace are added up and it gets null. */
static void *static_memory(onnx_call *call, size_t size, onnxi_lifetime lifetime) {
  static_session *session = (static_session *)call->host;
  int is_planning = !session->arena;
  if (is_planning && call->mode == ONNXI_CALL_RUNS) {
    if (lifetime == ONNXI_FOR_CALL) return onnx_scratch(session->ctx, size, 1);
    return onnx_alloc(session->ctx, size, 1);
  }
  if (lifetime == ONNXI_FOR_CALL) {
    size_t aligned_size = onnxi_plan_aligned(size);
    char *bytes = session->workspace;
    if (is_planning) {
      session->workspace_size += aligned_size;
      return NULL;
    }
    if (size <= (size_t)(session->workspace_end - bytes)) {
      session->workspace += aligned_size;
      return bytes;
    }
  }
  onnx_unsupported(call, "its memory depends on its data, which a static session cannot plan");
  return NULL;
}

static void refuse_to_plan(onnx_call *call) {
  onnx_unsupported(call,
                   "a static session needs numeric tensors whose shapes do not depend on data");
}

/* A rule asks this about sizes that are not numbers, which cannot be planned. */
static onnx_size static_symbolic(onnx_call *call, onnxi_size_operation operation, onnx_size a,
                                 onnx_size b) {
  (void)operation;
  (void)a;
  (void)b;
  refuse_to_plan(call);
  return ONNX_UNKNOWN;
}

static const onnxi_driver static_driver = {static_memory,   NULL, NULL, NULL, NULL, NULL,
                                           static_symbolic, NULL};

static onnx_array *static_slot_value(const onnxi_slot *slot) { return slot ? slot->value : NULL; }

static void start_static_call(static_session *session, onnx_call *call,
                              onnxi_instruction *instruction) {
  onnxi_start_call(call, session->ctx, &static_driver, session, instruction);
  call->inputs = session->inputs;
  call->outputs = session->outputs;
  for (size_t i = 0; i < call->node->input.count; i++)
    session->inputs[i] = static_slot_value(instruction->reads.data[i]);
  for (size_t i = 0; i < call->node->output.count; i++)
    session->outputs[i] = static_slot_value(instruction->writes[i]);
}

/* ---- Planning the weights and the inputs ---- */

/* Builder. Returns the slot's new array. */
static onnx_array *new_planned_value(static_session *session, onnxi_slot *slot) {
  slot->value = (onnx_array *)onnx_alloc(session->ctx, 1, sizeof(planned_value));
  return slot->value;
}

/* Measuring only counts the bytes of a large weight that would have to be copied. */
static void plan_weight(static_session *session, onnxi_slot *slot) {
  if (!new_planned_value(session, slot)) return;
  if (onnxi_describe_weight(slot, slot->value)) {
    if (slot->value->data) return;
    size_t size = onnx_array_bytes(slot->value);
    if (session->measuring && size > ONNXI_SMALL_WEIGHT_BYTES) {
      size_t *total = slot->weight ? &session->copied_weights : &session->dense_weights;
      *total += onnxi_measure_weight(session->ctx, slot, size);
      return;
    }
  }
  if (onnxi_is_weight_unread(slot)) onnxi_read_weight(session->ctx, slot);
  if (!onnx_failed(session->ctx)) *slot->value = *slot->weight_array;
}

static int is_planned_input(const onnxi_slot *slot) {
  return slot && slot->info && !slot->constant;
}

/* Marks the weights as constant, and gives each input its declared type and shape. */
static void plan_slots(static_session *session) {
  for (onnxi_slot *slot = session->program->slots; slot; slot = slot->next) {
    if (slot->producer || slot->program != session->program) continue;
    slot->constant = slot->weight || slot->weight_array;
    if (slot->constant) continue;
    if (!new_planned_value(session, slot)) return;
    onnxi_array_of_type(session->ctx, slot->value, &slot->info->type);
  }
}

/* An input has its shape from the config, or else as declared. Sizes that stay open are 1. */
static void plan_input_shapes(static_session *session, const onnx_session_config *config) {
  const onnxi_program *program = session->program;
  if (onnx_failed(session->ctx)) return;
  for (size_t i = 0; i < config->shape_count; i++) {
    const onnx_feed *shape = &config->shapes[i];
    const onnxi_slot *slot =
        (const onnxi_slot *)onnx_map_get(&program->names, onnx_text(shape->name));
    if (!is_planned_input(slot) || shape->value.rank > ONNX_MAX_RANK) continue;
    slot->value->rank = shape->value.rank;
    memcpy(slot->value->dims, shape->value.dims, sizeof shape->value.dims);
  }
  for (size_t i = 0; i < program->graph->input.count; i++) {
    const onnxi_slot *slot = program->inputs[i];
    if (!is_planned_input(slot)) continue;
    onnx_array *array = slot->value;
    for (int32_t axis = 0; axis < array->rank; axis++)
      if (array->dims[axis] < 0) array->dims[axis] = 1;
    if (onnx_array_count(array) < 0 || array->optional)
      onnx_fail(session->ctx, ONNX_ERROR_UNSUPPORTED,
                "a static session needs a tensor's shape for input '%.*s'",
                ONNX_FORMAT(slot->info->name));
  }
}

/* Each shape of the config must be one that could be fed. */
static void validate_planned_shapes(static_session *session, const onnx_session_config *config) {
  for (size_t i = 0; i < config->shape_count; i++) {
    onnx_feed feed = config->shapes[i];
    const onnxi_slot *slot =
        (const onnxi_slot *)onnx_map_get(&session->program->names, onnx_text(feed.name));
    if (slot && slot->info) feed.value.type = slot->info->type.tensor_type.elem_type;
    feed.value.data = session; /* It is never read, but must not be null. */
    onnxi_slot_to_feed(session->ctx, session->program, &feed);
  }
}

/* ---- Planning the shapes ---- */

static int planned_inputs_are_known(const onnx_call *call, const onnxi_instruction *instruction) {
  onnx_string op_type = onnx_text(call->op->op_type);
  int reads_only_shape = onnx_is(op_type, "Shape") || onnx_is(op_type, "Size");
  if (reads_only_shape) return 1;
  for (size_t i = 0; i < call->node->input.count; i++) {
    const onnxi_slot *slot = instruction->reads.data[i];
    if (slot && !(slot->constant && slot->value->data)) return 0;
  }
  return 1;
}

static int planned_outputs_are_small(const onnx_call *call) {
  if (call->op->flags & ONNX_VIEW) return 1;
  for (size_t i = 0; i < call->node->output.count; i++) {
    const onnx_array *output = call->outputs[i];
    if (!output) continue;
    int64_t max_count = ONNXI_MAX_SIZES;
    if (onnx_is_float(output->type)) max_count = STATIC_MAX_FOLDED_FLOATS;
    if (onnx_array_count(output) > max_count) return 0;
  }
  return 1;
}

static int is_integer_layer(const onnxi_instruction *instruction) {
  return instruction->op->flags & ONNXI_INTEGER_LAYER;
}

/* Applies the rule. Then the kernel either computes a constant, or only asks for its workspace. */
static void plan_call(onnx_call *call, onnxi_instruction *instruction) {
  call->mode = ONNXI_CALL_PLANS;
  if (instruction->bodies) {
    onnx_unsupported(call, "a static session has no control flow");
    return;
  }
  if (!is_integer_layer(instruction) && !onnxi_apply_rule(call)) return;
  for (size_t i = 0; i < call->node->output.count; i++) {
    const onnx_array *output = call->outputs[i];
    if (output && (onnx_array_count(output) < 0 || output->type == ONNX_STRING)) {
      refuse_to_plan(call);
      return;
    }
  }
  instruction->constant = planned_inputs_are_known(call, instruction) &&
                          planned_outputs_are_small(call) && onnxi_is_deterministic(instruction);
  if (instruction->constant) call->mode = ONNXI_CALL_RUNS;
  onnxi_apply_kernel(call);
}

/* Gives the outputs their shapes, and the instruction a region with the size of its workspace. What
 * it reads must be planned. An integer layer's output has its shape already. */
static void plan_shapes(static_session *session, onnxi_instruction *instruction) {
  for (size_t i = 0; i < instruction->node->output.count; i++) {
    onnxi_slot *slot = instruction->writes[i];
    if (slot && !slot->value) new_planned_value(session, slot);
  }
  if (onnx_failed(session->ctx)) return;
  onnx_call call;
  start_static_call(session, &call, instruction);
  session->workspace_size = 0;
  plan_call(&call, instruction);
  if (onnx_failed(session->ctx)) {
    onnxi_locate_call(&call);
    return;
  }
  for (size_t i = 0; i < call.node->output.count; i++)
    if (instruction->writes[i]) instruction->writes[i]->constant = instruction->constant;
  if (!session->workspace_size) return;
  onnxi_region *workspace = (onnxi_region *)onnx_alloc(session->ctx, 1, sizeof *workspace);
  if (workspace) workspace->size = session->workspace_size;
  instruction->state = workspace;
}

/* Weights and the results of DequantizeLinear are planned only once it is known that they are not
 * fused away. Such a DequantizeLinear reads only weights and values that are planned. */
static void plan_postponed(static_session *session, onnxi_slot *slot) {
  if (!slot || slot->value || onnx_failed(session->ctx)) return;
  onnxi_instruction *producer = slot->producer;
  if (!producer) {
    plan_weight(session, slot);
    return;
  }
  for (size_t i = 0; i < producer->reads.count; i++)
    plan_postponed(session, producer->reads.data[i]);
  plan_shapes(session, producer);
}

static void plan_instruction(static_session *session, const onnxi_group_finder *finder,
                             onnxi_instruction *instruction) {
  int fuses = !finder->config->unfused;
  int is_postponed = fuses && onnxi_may_start_group(finder, instruction);
  onnx_array result;
  if (fuses && !is_postponed && onnxi_fuse_integer_group(finder, instruction, &result)) {
    if (!new_planned_value(session, instruction->writes[0])) return;
    *instruction->writes[0]->value = result;
  }
  for (size_t i = 0; i < instruction->reads.count; i++) {
    onnxi_slot *slot = instruction->reads.data[i];
    if (slot && (slot->producer || !is_postponed)) plan_postponed(session, slot);
  }
  if (!is_postponed) plan_shapes(session, instruction);
}

/* Afterwards the program has only the instructions that are left by fusion, and each slot that is
 * not fused away has its array. */
static void plan_instructions(static_session *session, const onnx_session_config *config) {
  onnxi_program *program = session->program;
  onnxi_instruction **instructions = program->instructions.data;
  onnxi_group_finder finder = {session->ctx, config, &static_driver, session};
  for (size_t i = 0; i < program->instructions.count && !onnx_failed(session->ctx); i++)
    if (instructions[i]->op) plan_instruction(session, &finder, instructions[i]);
  for (onnxi_slot *slot = program->slots; slot; slot = slot->next)
    if (slot->retention != ONNXI_SLOT_FUSED_AWAY) plan_postponed(session, slot);

  uint32_t count = 0;
  for (size_t i = 0; i < program->instructions.count; i++)
    if (instructions[i]->op) instructions[count++] = instructions[i];
  program->instructions.count = count;
}

/* ---- Planning the regions ---- */

/* The region goes into the first gap behind the latest one, or of all if that is null. */
static void place_planned_region(static_session *session, onnxi_region *region, size_t size,
                                 uint32_t readers) {
  if (!onnxi_place_region_after(&session->plan, session->latest_region, region, size, readers))
    onnx_fail(session->ctx, ONNX_ERROR_LIMIT, "an output is too large");
  session->latest_region = region;
}

static onnxi_region *new_planned_region(static_session *session, size_t size, uint32_t readers) {
  onnxi_region *region = (onnxi_region *)onnx_alloc(session->ctx, 1, sizeof *region);
  if (region) place_planned_region(session, region, size, readers);
  return region;
}

/* The region of an input that the first output may overwrite, or null. */
static onnxi_region *region_to_overwrite(const onnxi_instruction *instruction) {
  if (!(instruction->op->flags & ONNX_IN_PLACE)) return NULL;
  const onnx_array *output = instruction->writes[0]->value;
  for (size_t i = 0; i < instruction->node->input.count; i++) {
    if (!instruction->reads.data[i]) continue;
    const planned_value *input = planned_value_of(instruction->reads.data[i]);
    if (!input->region || input->region->readers != 1) continue;
    if (input->array.type != output->type) continue;
    if (onnx_array_count(&input->array) == onnx_array_count(output)) return input->region;
  }
  return NULL;
}

static int is_view_output(const onnxi_instruction *instruction, size_t index) {
  return index == 0 && instruction->op->flags & ONNX_VIEW;
}

static void plan_output(static_session *session, const onnxi_instruction *instruction,
                        size_t index) {
  const onnxi_slot *slot = instruction->writes[index];
  int is_view = is_view_output(instruction, index);
  onnxi_region *region = NULL;
  if (is_view)
    region = planned_value_of(instruction->reads.data[0])->region;
  else if (index == 0)
    region = region_to_overwrite(instruction);

  if (region)
    region->readers += slot->pending_reads;
  else if (!is_view)
    region = new_planned_region(session, onnx_array_bytes(slot->value), slot->pending_reads);
  planned_value_of(slot)->region = region;
  slot->value->data = NULL;
}

static void plan_regions(static_session *session, const onnxi_instruction *instruction) {
  for (size_t i = 0; i < instruction->node->output.count; i++) {
    const onnxi_slot *slot = instruction->writes[i];
    if (i < STATIC_MAX_FIRST_FIT_OUTPUTS) session->latest_region = NULL;
    if (slot && !slot->constant) plan_output(session, instruction, i);
  }
  session->latest_region = NULL;
  onnxi_region *workspace = (onnxi_region *)instruction->state;
  if (workspace) place_planned_region(session, workspace, workspace->size, 0);
  for (size_t i = 0; i < instruction->reads.count; i++) {
    const onnxi_slot *slot = instruction->reads.data[i];
    if (slot && planned_value_of(slot)->region) planned_value_of(slot)->region->readers--;
  }
  if (onnxi_retire_regions(&session->plan) > STATIC_MAX_LIVE_VALUES)
    onnx_fail(session->ctx, ONNX_ERROR_LIMIT, "a static session holds at most %d values at a time",
              STATIC_MAX_LIVE_VALUES);
}

/* ---- Planning the whole ---- */

/* A graph output counts as a read that never comes, so that its region is never reused. */
static void count_planned_reads(const onnxi_program *program) {
  for (size_t i = 0; i < program->graph->output.count; i++) {
    program->outputs[i]->pending_reads++;
    program->outputs[i]->retention = ONNXI_SLOT_KEPT;
  }
  for (size_t i = 0; i < program->instructions.count; i++) {
    const onnxi_slots *reads = &program->instructions.data[i]->reads;
    for (size_t k = 0; k < reads->count; k++)
      if (reads->data[k]) reads->data[k]->pending_reads++;
  }
}

static static_session *plan_static_session(onnx_context *ctx, const onnx_model *model,
                                           const onnx_session_config *config, int measuring) {
  static_session *session = (static_session *)onnx_alloc(ctx, 1, sizeof *session);
  if (!session) return NULL;
  onnxi_program *program = onnxi_build_program(ctx, model, model->graph, config);
  if (!program) return NULL;
  size_t arity = program->max_arity;
  session->ctx = ctx;
  session->program = program;
  session->measuring = measuring;
  session->observe = config->observe;
  session->user = config->user;
  session->inputs = (const onnx_array **)onnx_alloc(ctx, arity, sizeof *session->inputs);
  session->outputs = (onnx_array **)onnx_alloc(ctx, arity, sizeof *session->outputs);
  session->trial_outputs = (onnx_array *)onnx_alloc(ctx, arity, sizeof(onnx_array));

  plan_slots(session);
  plan_input_shapes(session, config);
  validate_planned_shapes(session, config);
  count_planned_reads(program);
  plan_instructions(session, config);
  for (size_t i = 0; i < program->instructions.count && !onnx_failed(ctx); i++)
    plan_regions(session, program->instructions.data[i]);
  session->plan.size += ONNXI_PLAN_ALIGNMENT; /* This leaves space to align the arena's start. */
  if (onnx_failed(ctx)) return NULL;
  return session;
}

static void *static_create(onnx_context *ctx, const onnx_model *model,
                           const onnx_session_options *options) {
  static_session *session = plan_static_session(ctx, model, &options->config, 0);
  if (!session) return NULL;
  char *bytes = (char *)onnx_alloc(ctx, session->plan.size, 1);
  if (!bytes) return NULL;
  size_t padding = (0 - (uintptr_t)bytes) % ONNXI_PLAN_ALIGNMENT;
  session->arena = bytes + padding;
  return session;
}

/* ---- Running ---- */

static int is_as_planned(const onnx_array *given, const onnx_array *planned) {
  if (given->type != planned->type || given->rank != planned->rank) return 0;
  return memcmp(given->dims, planned->dims, (size_t)given->rank * sizeof(onnx_size)) == 0;
}

/* Fails if the slot lies within an integer layer. */
static int has_planned_value(onnx_context *ctx, const onnxi_slot *slot, const char *name) {
  if (slot->value) return 1;
  onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED,
            "'%s' was fused into an integer layer: to use it, set `unfused` in the static "
            "session's config",
            name);
  return 0;
}

static void static_take_feed(static_session *session, const onnx_feed *feed) {
  onnx_context *ctx = session->ctx;
  onnxi_slot *slot = onnxi_slot_to_feed(ctx, session->program, feed);
  if (!slot || !has_planned_value(ctx, slot, feed->name)) return;
  const onnx_array *given = &feed->value;
  uintptr_t offset_in_arena = (uintptr_t)given->data - (uintptr_t)session->arena;
  if (slot->constant) {
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' is a constant of this static session", feed->name);
  } else if (!is_as_planned(given, slot->value)) {
    char text[80];
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' must be %s, as it was planned", feed->name,
              onnx_describe_array(slot->value, text, sizeof text));
  } else if (!onnxi_is_feed_aligned(given)) {
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the data of '%s' is not aligned", feed->name);
  } else if (offset_in_arena < session->plan.size) {
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT,
              "'%s' lies in the session's buffer: copy a result to feed it back", feed->name);
  } else {
    /* An empty tensor may come without data, but null would mean that it is unknown. */
    slot->value->data = given->data ? given->data : session->arena;
    slot->fed = 1;
  }
}

/* The position of the last instruction that may run without overwriting a fetched value. */
static size_t last_safe_position(const onnxi_program *program, const onnxi_slot *slot) {
  if (slot->fed || !planned_value_of(slot)->region) return SIZE_MAX;
  if (slot->retention == ONNXI_SLOT_KEPT) return SIZE_MAX;
  size_t position = 0;
  while (program->instructions.data[position] != slot->producer) position++;
  return position;
}

/* A kernel trusts what its rule has checked, but the plan was made without the data of feeds, such
 * as an axis. So the rule is applied again, and must agree with the plan. */
static void confirm_plan(static_session *session, onnx_call *call,
                         const onnxi_instruction *instruction) {
  onnx_array **outputs = session->outputs;
  for (size_t i = 0; i < call->node->output.count; i++)
    if (outputs[i]) outputs[i] = &session->trial_outputs[i];
  onnxi_apply_rule(call);
  for (size_t i = 0; i < call->node->output.count; i++) {
    if (!outputs[i]) continue;
    outputs[i] = instruction->writes[i]->value;
    if (!is_as_planned(&session->trial_outputs[i], outputs[i])) refuse_to_plan(call);
  }
}

/* Points the outputs at their regions. A view gets its data when the kernel is applied. */
static void place_planned_outputs(static_session *session, onnx_call *call,
                                  const onnxi_instruction *instruction) {
  for (size_t i = 0; i < call->node->output.count; i++) {
    const onnxi_slot *slot = instruction->writes[i];
    if (!slot) continue;
    if (slot->fed)
      onnx_unsupported(call, "a static session cannot feed one of its outputs and compute another");
    else if (is_view_output(instruction, i))
      slot->value->data = NULL;
    else
      slot->value->data = session->arena + planned_value_of(slot)->region->offset;
  }
}

static void static_execute(static_session *session, onnxi_instruction *instruction) {
  const onnxi_region *workspace = (const onnxi_region *)instruction->state;
  session->workspace = session->arena;
  session->workspace_end = session->arena;
  if (workspace) {
    session->workspace += workspace->offset;
    session->workspace_end = session->workspace + workspace->size;
  }
  onnx_call call;
  start_static_call(session, &call, instruction);
  if (!is_integer_layer(instruction)) confirm_plan(session, &call, instruction);
  place_planned_outputs(session, &call, instruction);
  if (session->observe) session->observe(session->user, call.node, 0);
  if (!onnx_failed(session->ctx)) onnxi_apply_kernel(&call);
  if (onnx_failed(session->ctx)) onnxi_locate_call(&call);
  if (session->observe) session->observe(session->user, call.node, 1);
}

static void static_run(onnx_context *ctx, void *state, const onnx_feed *feeds, size_t feed_count,
                       const char *const *fetches, size_t fetch_count, const onnx_array **results) {
  static_session *session = (static_session *)state;
  const onnxi_program *program = session->program;
  for (onnxi_slot *slot = program->slots; slot; slot = slot->next) {
    slot->pending_reads = 0;
    slot->fed = 0;
  }
  for (size_t i = 0; i < feed_count; i++) static_take_feed(session, &feeds[i]);

  size_t last_allowed = SIZE_MAX;
  for (size_t i = 0; i < fetch_count; i++) {
    onnxi_slot *slot = onnxi_slot_to_fetch(ctx, program, fetches[i]);
    if (!slot || !has_planned_value(ctx, slot, fetches[i])) return;
    slot->pending_reads++;
    results[i] = slot->value;
    size_t last_safe = last_safe_position(program, slot);
    if (last_safe < last_allowed) last_allowed = last_safe;
  }

  onnxi_mark_needed(ctx, program);
  for (size_t i = 0; i < program->instructions.count && !onnx_failed(ctx); i++) {
    onnxi_instruction *instruction = program->instructions.data[i];
    if (!instruction->needed) continue;
    if (i <= last_allowed)
      static_execute(session, instruction);
    else
      onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED,
                "a static session keeps only outputs: fetch an inner value without any that come "
                "after it");
  }
}

const onnx_factory *onnx_static_factory(void) {
  static const onnx_factory factory = {"static", NULL, static_create, static_run, NULL};
  return &factory;
}

/* ---- Measuring ---- */

/* The memory of the initializers that planning has copied, because it needed their elements. */
static size_t planned_copies_size(const onnxi_program *program) {
  size_t total = 0;
  for (size_t i = 0; i < program->graph->initializer.count; i++) {
    const onnx_tensor *weight = program->graph->initializer.data[i];
    const onnxi_slot *slot = (const onnxi_slot *)onnx_map_get(&program->names, weight->name);
    size_t size = slot->weight_array ? onnx_array_bytes(slot->weight_array) : 0;
    if (size) total += size + sizeof(onnx_array);
  }
  return total;
}

/* Plans as static_create does, but allocates no arena. The config's `user` receives the result. */
static void *static_measure(onnx_context *ctx, const onnx_model *model,
                            const onnx_session_options *options) {
  onnx_static_needs *needs = (onnx_static_needs *)options->config.user;
  static_session *session = plan_static_session(ctx, model, &options->config, 1);
  if (!session) return NULL;
  size_t arena_size = session->plan.size + STATIC_CONTEXT_ALIGNMENT;
  needs->copied_weights = session->copied_weights + planned_copies_size(session->program);
  size_t weights_size = session->copied_weights + session->dense_weights;
  needs->buffer_size = onnx_peak_memory(ctx) + weights_size + arena_size;
  return session;
}

int onnx_measure_static(const onnx_model *model, const onnx_session_options *options,
                        onnx_static_needs *needs, onnx_status *status) {
  static const onnx_factory factory = {"static", NULL, static_measure, static_run, NULL};
  onnx_session_options chosen;
  memset(&chosen, 0, sizeof chosen);
  memset(needs, 0, sizeof *needs);
  if (options) chosen = *options;
  if (!chosen.config.built_in) chosen.config.built_in = onnx_operator_at;
  chosen.config.buffer = NULL;
  chosen.config.allocate = NULL;
  chosen.config.user = needs;

  onnx_status outcome;
  onnx_session *session = onnx_session_create_with(&factory, model, &chosen, &outcome);
  onnx_session_close(session);
  return onnxi_report_status(status, outcome.code, outcome.message);
}
