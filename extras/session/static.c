/* The static session. At creation it applies each rule, and gives every value and workspace a
 * place in one arena, by lifetime. A run then changes no shape and allocates nothing.
 *
 * Small integer results that need no input's data, such as shapes, are computed while planning, as
 * later rules depend on them. Weights are never converted ahead. */
#include "program.h"

enum { STATIC_ALIGNMENT = 16, MAX_PLANNED_FLOATS = 8, MAX_LIVE_VALUES = 1024 };

/* A stretch of the arena, which views and results written in place share. */
typedef struct region {
  size_t offset, size;
  uint32_t readers;
  struct region *next; /* among the live ones, by offset */
} region;

/* What a slot's `value` points to. */
typedef struct {
  onnx_array array;
  region *place; /* null if the data lies elsewhere: a weight, a feed, or a view of one */
} planned_value;

typedef struct {
  onnx_context *ctx;
  onnxi_program *program;
  const onnx_array **inputs;
  onnx_array **outputs, *trial_outputs;
  region *live;
  char *arena, *next, *end; /* the last two of the running call's workspace */
  size_t size, tally, copied;
  int measuring;
  void (*observe)(void *, const onnx_node *, int);
  void *user;
} static_session;

static size_t static_aligned(size_t size) {
  return (size + STATIC_ALIGNMENT - 1) / STATIC_ALIGNMENT * STATIC_ALIGNMENT;
}
static planned_value *planned(const onnxi_slot *slot) {
  return (planned_value *)(void *)slot->value;
}

static void *static_memory(onnx_call *call, size_t size, onnxi_lifetime lifetime) {
  static_session *s = (static_session *)call->host;
  if (!s->arena && call->mode == ONNXI_CALL_RUNS)
    return (lifetime == ONNXI_FOR_CALL ? onnx_scratch : onnx_alloc)(s->ctx, size, 1);
  if (lifetime != ONNXI_FOR_CALL || (s->arena && size > (size_t)(s->end - s->next)))
    return onnx_unsupported(call,
                            "its memory depends on its data, which a static session cannot plan"),
           (void *)NULL;
  if (!s->arena) return s->tally += static_aligned(size), (void *)NULL;
  s->next += static_aligned(size);
  return s->next - static_aligned(size);
}

static void refuse_to_plan(onnx_call *call) {
  onnx_unsupported(call,
                   "a static session needs numeric tensors whose shapes do not depend on data");
}

static onnx_size static_symbolic(onnx_call *call, onnxi_size_operation operation, onnx_size a,
                                 onnx_size b) {
  (void)operation, (void)a, (void)b;
  return refuse_to_plan(call), ONNX_UNKNOWN;
}

static const onnxi_driver static_driver = {static_memory,   NULL, NULL, NULL, NULL, NULL,
                                           static_symbolic, NULL};

static void start_static_call(static_session *s, onnx_call *call, onnxi_instruction *instruction) {
  onnxi_start_call(call, s->ctx, &static_driver, s, instruction);
  call->inputs = s->inputs;
  call->outputs = s->outputs;
  for (size_t i = 0; i < call->node->input.count; i++)
    s->inputs[i] = instruction->reads.data[i] ? instruction->reads.data[i]->value : NULL;
  for (size_t i = 0; i < call->node->output.count; i++)
    s->outputs[i] = instruction->writes[i] ? instruction->writes[i]->value : NULL;
}

/* ---- Planning ---- */

/* In the first gap that is large enough. */
static region *claim_region(static_session *s, size_t size, uint32_t readers) {
  region *made = (region *)onnx_alloc(s->ctx, 1, sizeof *made), **link = &s->live;
  if (size > (size_t)-1 / 4 || s->size > (size_t)-1 / 4)
    onnx_fail(s->ctx, ONNX_ERROR_LIMIT, "an output is too large");
  if (!made) return NULL;
  made->size = static_aligned(size);
  made->readers = readers;
  for (; *link && (*link)->offset - made->offset < made->size; link = &(*link)->next)
    made->offset = (*link)->offset + (*link)->size;
  made->next = *link;
  *link = made;
  if (s->size < made->offset + made->size) s->size = made->offset + made->size;
  return made;
}

static void retire_regions(static_session *s) {
  size_t live = 0;
  for (region **link = &s->live; *link;) {
    if ((*link)->readers)
      link = &(*link)->next, live++;
    else
      *link = (*link)->next;
  }
  if (live > MAX_LIVE_VALUES)
    onnx_fail(s->ctx, ONNX_ERROR_LIMIT, "a static session holds at most %d values at a time",
              MAX_LIVE_VALUES);
}

static void plan_source(static_session *s, onnxi_slot *slot, const onnx_session_config *config) {
  onnx_array *array = slot->value;
  const onnx_tensor *weight = slot->weight;
  if (weight && weight->dims.count <= ONNX_MAX_RANK && onnx_tensor_count(weight) >= 0) {
    const void *view = onnx_view_tensor(weight);
    array->type = weight->data_type;
    array->rank = (int32_t)weight->dims.count;
    if (array->rank) memcpy(array->dims, weight->dims.data, weight->dims.count * sizeof(onnx_size));
    memcpy(&array->data, &view, sizeof view);
    size_t size = view ? 0 : onnx_array_bytes(array);
    if (size > 1024 && s->measuring)
      s->copied += (size + 7) / 8 * 8 + sizeof *array;
    else if (!view)
      slot->preset = onnx_array_from_tensor(s->ctx, weight);
  } else if (weight) {
    slot->preset = onnx_array_from_tensor(s->ctx, weight); /* which says what is wrong */
  } else if (!slot->preset) {
    onnxi_array_of_type(s->ctx, array, &slot->info->type);
    for (size_t i = 0; i < config->shape_count; i++)
      if (onnx_is(slot->name, config->shapes[i].name) &&
          config->shapes[i].value.rank <= ONNX_MAX_RANK) {
        array->rank = config->shapes[i].value.rank;
        memcpy(array->dims, config->shapes[i].value.dims, sizeof array->dims);
      }
    for (int32_t i = 0; i < array->rank; i++)
      if (array->dims[i] < 0) array->dims[i] = 1;
    if (onnx_array_count(array) < 0 || array->optional)
      onnx_fail(s->ctx, ONNX_ERROR_UNSUPPORTED,
                "a static session needs a tensor's shape for input '%.*s'",
                ONNX_FORMAT(slot->name));
  }
  if (slot->preset) *array = *slot->preset;
  slot->constant = weight || slot->preset;
}

static int is_computed_now(const onnx_call *call, const onnxi_instruction *instruction) {
  onnx_string op_type = onnx_text(call->op->op_type);
  int needs_data = !onnx_is(op_type, "Shape") && !onnx_is(op_type, "Size");
  for (size_t i = 0; needs_data && i < call->node->input.count; i++)
    if (call->inputs[i] && (!call->inputs[i]->data || !instruction->reads.data[i]->constant))
      return 0;
  for (size_t i = 0; i < call->node->output.count; i++) {
    const onnx_array *output = call->outputs[i];
    int64_t most = output && onnxi_is_float(output->type) ? (int64_t)MAX_PLANNED_FLOATS
                                                          : (int64_t)ONNXI_MAX_SIZES;
    if (output && !(call->op->flags & ONNX_VIEW) && onnx_array_count(output) > most) return 0;
  }
  return onnxi_is_repeatable(instruction);
}

static region *shared_region(const onnx_call *call, const onnxi_instruction *instruction) {
  if (call->op->flags & ONNX_VIEW) return planned(instruction->reads.data[0])->place;
  for (size_t i = 0; call->op->flags & ONNX_IN_PLACE && i < call->node->input.count; i++) {
    region *place = call->inputs[i] ? planned(instruction->reads.data[i])->place : NULL;
    if (place && place->readers == 1 && call->inputs[i]->type == call->outputs[0]->type &&
        onnx_array_count(call->inputs[i]) == onnx_array_count(call->outputs[0]))
      return place;
  }
  return NULL;
}

static void plan_instruction(static_session *s, onnxi_instruction *instruction) {
  onnx_call call;
  start_static_call(s, &call, instruction);
  call.mode = ONNXI_CALL_PLANS;
  s->tally = 0;
  if (instruction->bodies) onnx_unsupported(&call, "a static session has no control flow");
  if (!onnx_failed(s->ctx)) onnxi_apply_rule(&call);
  for (size_t i = 0; i < call.node->output.count; i++)
    if (call.outputs[i] &&
        (onnx_array_count(call.outputs[i]) < 0 || call.outputs[i]->type == ONNX_STRING))
      refuse_to_plan(&call);
  instruction->constant = !onnx_failed(s->ctx) && is_computed_now(&call, instruction);
  if (instruction->constant) call.mode = ONNXI_CALL_RUNS;
  if (!onnx_failed(s->ctx)) onnxi_apply_kernel(&call);
  if (onnx_failed(s->ctx)) onnxi_locate_call(&call);
  for (size_t i = 0; i < call.node->output.count && !onnx_failed(s->ctx); i++) {
    onnxi_slot *slot = instruction->writes[i];
    if (!slot || (slot->constant = instruction->constant) != 0) continue;
    region *place = i ? NULL : shared_region(&call, instruction);
    if (place)
      place->readers += slot->pending;
    else if (i || !(call.op->flags & ONNX_VIEW))
      place = claim_region(s, onnx_array_bytes(slot->value), slot->pending);
    planned(slot)->place = place;
    slot->value->data = NULL;
  }
  if (s->tally) instruction->state = claim_region(s, s->tally, 0);
  for (size_t i = 0; i < instruction->reads.count; i++)
    if (instruction->reads.data[i] && planned(instruction->reads.data[i])->place)
      planned(instruction->reads.data[i])->place->readers--;
}

static static_session *plan(onnx_context *ctx, const onnx_model *model,
                            const onnx_session_config *config, int measuring) {
  static_session *s = (static_session *)onnx_alloc(ctx, 1, sizeof *s);
  onnxi_program *program = s ? onnxi_compile(ctx, model, model->graph, config) : NULL;
  if (!program) return NULL;
  s->ctx = ctx;
  s->program = program;
  s->measuring = measuring;
  s->observe = config->observe;
  s->user = config->user;
  s->inputs = (const onnx_array **)onnx_alloc(ctx, program->widest, sizeof *s->inputs);
  s->outputs = (onnx_array **)onnx_alloc(ctx, program->widest, sizeof *s->outputs);
  s->trial_outputs = (onnx_array *)onnx_alloc(ctx, program->widest, sizeof(onnx_array));
  for (onnxi_slot *slot = program->slots;
       slot && (slot->value = (onnx_array *)onnx_alloc(ctx, 1, sizeof(planned_value))) != NULL;
       slot = slot->next)
    if (!slot->producer && slot->program == program) plan_source(s, slot, config);
  for (size_t i = 0; i < config->shape_count; i++) {
    onnx_feed like = config->shapes[i]; /* it must be a shape that could be fed */
    const onnxi_slot *slot =
        (const onnxi_slot *)onnx_map_get(&program->names, onnx_text(like.name));
    if (slot && slot->info) like.value.type = slot->info->type.tensor_type.elem_type;
    like.value.data = s;
    onnxi_slot_to_feed(ctx, program, &like);
  }
  for (size_t i = 0; i < program->graph->output.count; i++) program->outputs[i]->pending++;
  for (size_t i = 0; i < program->instructions.count; i++)
    for (size_t k = 0; k < program->instructions.data[i]->reads.count; k++)
      if (program->instructions.data[i]->reads.data[k])
        program->instructions.data[i]->reads.data[k]->pending++;
  for (uint32_t i = 0; i < program->instructions.count && !onnx_failed(ctx); i++) {
    plan_instruction(s, program->instructions.data[i]);
    retire_regions(s);
  }
  s->size += STATIC_ALIGNMENT;
  return onnx_failed(ctx) ? NULL : s;
}

static void *static_create(onnx_context *ctx, const onnx_model *model,
                           const onnx_session_options *options) {
  static_session *s = plan(ctx, model, &options->config, 0);
  char *arena = s ? (char *)onnx_alloc(ctx, s->size, 1) : NULL;
  if (!arena) return NULL;
  s->arena = arena + (0 - (uintptr_t)arena) % STATIC_ALIGNMENT;
  return s;
}

/* ---- Running ---- */

static int is_as_planned(const onnx_array *given, const onnx_array *wanted) {
  return given->type == wanted->type && given->rank == wanted->rank &&
         !memcmp(given->dims, wanted->dims, (size_t)given->rank * sizeof(onnx_size));
}

static void feed_static(static_session *s, const onnx_feed *feed) {
  onnxi_slot *slot = onnxi_slot_to_feed(s->ctx, s->program, feed);
  const onnx_array *given = &feed->value;
  char text[80];
  if (!slot) return;
  size_t width = (size_t)onnx_data_type_bits(given->type) / 8;
  if (slot->constant)
    onnx_fail(s->ctx, ONNX_ERROR_ARGUMENT, "'%s' is a constant of this static session", feed->name);
  if (!is_as_planned(given, slot->value))
    onnx_fail(s->ctx, ONNX_ERROR_ARGUMENT, "'%s' must be %s, as it was planned", feed->name,
              onnx_describe_array(slot->value, text, sizeof text));
  if (width && (uintptr_t)given->data % (width < 8 ? width : 8))
    onnx_fail(s->ctx, ONNX_ERROR_ARGUMENT, "the data of '%s' is not aligned", feed->name);
  if ((uintptr_t)given->data - (uintptr_t)s->arena < s->size)
    onnx_fail(s->ctx, ONNX_ERROR_ARGUMENT,
              "'%s' lies in the session's buffer: copy a result to feed it back", feed->name);
  if (onnx_failed(s->ctx)) return;
  slot->value->data = given->data ? given->data : s->arena;
  slot->fed = 1;
}

/* A kernel trusts what its rule has checked, and the plan had no data, such as an axis that is fed.
 * So the rule is applied again, and must bear out the plan. */
static void confirm_plan(static_session *s, onnx_call *call, const onnxi_instruction *instruction) {
  for (size_t i = 0; i < call->node->output.count; i++)
    if (s->outputs[i]) s->outputs[i] = &s->trial_outputs[i];
  onnxi_apply_rule(call);
  for (size_t i = 0; i < call->node->output.count; i++) {
    if (!s->outputs[i]) continue;
    s->outputs[i] = instruction->writes[i]->value;
    if (!is_as_planned(&s->trial_outputs[i], s->outputs[i])) refuse_to_plan(call);
  }
}

static void run_planned(static_session *s, onnxi_instruction *instruction) {
  const region *workspace = (const region *)instruction->state;
  onnx_call call;
  start_static_call(s, &call, instruction);
  s->next = s->arena + (workspace ? workspace->offset : 0);
  s->end = s->next + (workspace ? workspace->size : 0);
  confirm_plan(s, &call, instruction);
  for (size_t i = 0; i < call.node->output.count; i++) {
    const onnxi_slot *slot = instruction->writes[i];
    if (slot && slot->fed)
      onnx_unsupported(&call,
                       "a static session cannot feed one of its outputs and compute another");
    else if (slot)
      slot->value->data =
          !i && call.op->flags & ONNX_VIEW ? NULL : s->arena + planned(slot)->place->offset;
  }
  if (s->observe) s->observe(s->user, call.node, 0);
  if (onnx_failed(s->ctx) || !onnxi_apply_kernel(&call)) onnxi_locate_call(&call);
  if (s->observe) s->observe(s->user, call.node, 1);
}

static void static_run(onnx_context *ctx, void *state, const onnx_feed *feeds, size_t feed_count,
                       const char *const *fetches, size_t fetch_count, const onnx_array **results) {
  static_session *s = (static_session *)state;
  const onnxi_program *program = s->program;
  uint32_t horizon = UINT32_MAX; /* after this instruction, a fetch's place is used again */
  onnxi_slot *slot;
  for (slot = program->slots; slot; slot = slot->next) slot->pending = slot->fed = 0;
  for (size_t i = 0; i < feed_count; i++) feed_static(s, &feeds[i]);
  for (size_t i = 0;
       i < fetch_count && (slot = onnxi_slot_to_fetch(ctx, program, fetches[i])) != NULL; i++) {
    const region *place = slot->fed ? NULL : planned(slot)->place;
    uint32_t last = 0;
    slot->pending++;
    results[i] = slot->value;
    for (size_t k = 0; place && k < program->graph->output.count; k++)
      if (program->outputs[k] == slot) place = NULL;
    while (place && program->instructions.data[last] != slot->producer) last++;
    if (place && last < horizon) horizon = last;
  }
  onnxi_mark_needed(ctx, program);
  for (uint32_t i = 0; i < program->instructions.count && !onnx_failed(ctx); i++) {
    if (!program->instructions.data[i]->needed) continue;
    if (i > horizon)
      onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED,
                "a static session keeps only outputs: fetch an inner value without any that come "
                "after it");
    else
      run_planned(s, program->instructions.data[i]);
  }
}

const onnx_factory *onnx_static_factory(void) {
  static const onnx_factory factory = {"static", NULL, static_create, static_run, NULL};
  return &factory;
}

/* ---- Measuring: a factory that stops short of the arena, and reports by way of `user` ---- */

static void *static_measure(onnx_context *ctx, const onnx_model *model,
                            const onnx_session_options *options) {
  onnx_static_needs *needs = (onnx_static_needs *)options->config.user;
  static_session *s = plan(ctx, model, &options->config, 1);
  if (s) needs->copied_weights = s->copied;
  if (s) needs->buffer_size = onnx_peak_memory(ctx) + s->copied + s->size + 8;
  return s;
}

int onnx_measure_static(const onnx_model *model, const onnx_session_options *options,
                        onnx_static_needs *needs, onnx_status *status) {
  static const onnx_factory factory = {"static", NULL, static_measure, static_run, NULL};
  onnx_session_options chosen;
  onnx_status own;
  memset(&chosen, 0, sizeof chosen);
  memset(needs, 0, sizeof *needs);
  if (options) chosen = *options;
  if (!chosen.config.built_in) chosen.config.built_in = onnx_operator_at;
  chosen.config.buffer = NULL;
  chosen.config.allocate = NULL;
  chosen.config.user = needs;
  onnx_session_close(onnx_session_create_with(&factory, model, &chosen, &own));
  return onnxi_report_status(status, own.code, own.message);
}
