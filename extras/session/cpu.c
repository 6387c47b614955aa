/* The cpu session. Each run applies the rules anew, so shapes may change. A value goes back to the
 * pool when its last reader is done; constants and what kernels prepare from them stay. */
#include "blocks.h"

#include <math.h>

typedef struct {
  onnx_context *ctx;
  onnx_session_config config;
  onnxi_program *program;
  onnxi_pool pool;
  onnxi_block *workspace, *kept, *strings; /* for the running call, the session, the latest run */
  onnx_array **results;                    /* of the latest run */
  size_t result_count;
  uint64_t iterations;
} cpu_session;

/* The host of a call. */
typedef struct {
  cpu_session *session;
  const onnxi_instruction *instruction;
} cpu_site;

static cpu_session *session_of(const onnx_call *call) {
  return ((const cpu_site *)call->host)->session;
}

/* ---- What calls are given ---- */

static void *cpu_memory(onnx_call *call, size_t size, onnxi_lifetime lifetime) {
  cpu_session *s = session_of(call);
  int lasts =
      lifetime == ONNXI_FOR_SESSION ||
      (lifetime == ONNXI_FOR_RESULTS && ((const cpu_site *)call->host)->instruction->constant);
  void *bytes = onnxi_pool_take(&s->pool, size,
                                lasts                        ? &s->kept
                                : lifetime == ONNXI_FOR_CALL ? &s->workspace
                                                             : &s->strings);
  return bytes && lifetime == ONNXI_FOR_SESSION ? memset(bytes, 0, size) : bytes;
}

static void *cpu_fill(onnx_call *call, onnx_array *array, size_t size) {
  return onnxi_counted_of(array)->block = onnxi_pool_take(&session_of(call)->pool, size, NULL);
}

static onnx_array *cpu_create_array(onnx_call *call) {
  return onnxi_pool_array(&session_of(call)->pool);
}
static void cpu_release(onnx_call *call, const onnx_array *array) {
  onnxi_pool_release(&session_of(call)->pool, array);
}
static void cpu_append(onnx_call *call, onnx_array *to, const onnx_array *sequence,
                       const onnx_array *item) {
  const cpu_site *site = (const cpu_site *)call->host;
  onnxi_pool_append(&site->session->pool, to, sequence, item, !site->instruction->constant);
}
static void cpu_run_body(onnx_call *call, const onnx_graph *graph, const onnx_array *const *inputs,
                         const onnx_array **outputs);

static const onnxi_driver cpu_driver = {
    cpu_memory,   cpu_fill, cpu_create_array, onnxi_pool_retain, cpu_release,
    cpu_run_body, NULL,     cpu_append};

/* ---- Values ---- */

static onnx_array *value_in(cpu_session *s, onnxi_slot *slot) {
  if (slot->value || (!slot->weight && !slot->preset)) return slot->value;
  if (!slot->preset) slot->preset = onnx_array_from_tensor(s->ctx, slot->weight);
  if (slot->preset && (slot->value = onnxi_pool_array(&s->pool)) != NULL)
    *slot->value = *slot->preset;
  return slot->value;
}

static void drop_value(cpu_session *s, onnxi_slot *slot) {
  if (slot->constant) return;
  onnxi_pool_release(&s->pool, slot->value);
  slot->value = NULL;
}

/* A counted form of a caller's array. Its tensor is lent unless it must `copy`, as are not items or
 * strings: results may go on holding those after the run. */
static onnx_array *adopt(cpu_session *s, const onnx_array *given, int copy) {
  onnx_array *array = onnxi_pool_array(&s->pool);
  if (!array) return NULL;
  int is_tensor = given->kind == ONNX_IS_TENSOR,
      has_items = !is_tensor && given->kind != ONNX_IS_NOTHING;
  size_t count = has_items ? (size_t)given->count : 0,
         size = is_tensor ? onnx_array_bytes(given) : count * sizeof given;
  size_t width = (size_t)onnx_data_type_bits(given->type) / 8;
  *array = *given;
  array->sizes = NULL;
  array->items = NULL;
  if (!is_tensor) array->data = NULL, array->rank = -1;
  if (is_tensor && !copy && size && width && (uintptr_t)given->data % (width < 8 ? width : 8) == 0)
    return array;
  void *block = onnxi_counted_of(array)->block = onnxi_pool_take(&s->pool, size, NULL);
  if (!block) return NULL;
  if (is_tensor) array->data = size ? memcpy(block, given->data, size) : block;
  if (has_items) array->items = (const onnx_array **)block;
  for (size_t i = 0; i < count; i++)
    if ((((const onnx_array **)block)[i] = adopt(s, given->items[i], 1)) == NULL) return NULL;
  if (count) array->type = array->items[count - 1]->type;
  if (count && given->kind == ONNX_IS_MAP) array->key_type = array->items[0]->type;
  for (size_t i = 0; is_tensor && given->type == ONNX_STRING && i < onnxi_elements(given); i++) {
    onnx_string *text = (onnx_string *)block + i;
    void *bytes = onnxi_pool_take(&s->pool, text->size, &s->strings);
    if (!bytes) return NULL;
    text->data = (const char *)(text->size ? memcpy(bytes, text->data, text->size) : bytes);
  }
  return array;
}

static void find_constants(const onnxi_program *program) {
  for (size_t i = 0; program->outer && i < program->graph->input.count; i++)
    program->inputs[i]->constant = 0;
  for (size_t i = 0; i < program->instructions.count; i++) {
    onnxi_instruction *instruction = program->instructions.data[i];
    int constant = onnxi_is_repeatable(instruction);
    for (size_t k = 0; k < instruction->reads.count; k++)
      constant &= !instruction->reads.data[k] || instruction->reads.data[k]->constant;
    for (size_t k = 0; k < instruction->node->output.count; k++)
      if (instruction->writes[k])
        instruction->writes[k]->constant = constant && !instruction->writes[k]->ever_fed;
    instruction->constant = (uint8_t)constant;
    instruction->state = NULL;
    for (const onnxi_program *body = instruction->bodies; body; body = body->sibling)
      find_constants(body);
  }
}

/* Forgets all values. After a failure the pool is freed as well, so nothing needs releasing. */
static void start_afresh(cpu_session *s, int failed) {
  for (onnxi_slot *slot = s->program->slots; slot; slot = slot->next) {
    if (!failed) onnxi_pool_release(&s->pool, slot->value);
    slot->value = NULL;
    slot->pending = slot->fed = 0;
    slot->constant = (slot->weight || slot->preset) && !slot->ever_fed;
  }
  find_constants(s->program);
  if (!failed) return;
  onnxi_pool_free(&s->pool);
  s->workspace = s->kept = s->strings = NULL;
  s->results = NULL;
  s->result_count = 0;
}

/* ---- Running ---- */

/* Lets the output take the place of an input that nothing else will read. */
static void reuse_input(const onnxi_program *program, const onnxi_instruction *instruction,
                        onnx_array *output) {
  for (size_t i = 0; i < instruction->node->input.count && output && !output->data; i++) {
    const onnxi_slot *slot = instruction->reads.data[i];
    const onnxi_counted *own =
        slot && slot->program == program && slot->pending == 1 && !slot->constant
            ? onnxi_counted_of(slot->value)
            : NULL;
    const onnxi_counted *holder = own && own->base ? own->base : own;
    if (!own || own->references != 1 || holder->references != 1 || !holder->block ||
        own->array.kind != ONNX_IS_TENSOR)
      continue;
    if (own->array.type != output->type ||
        onnx_array_count(output) != onnx_array_count(&own->array))
      continue;
    output->data = own->array.data;
    onnxi_pool_retain(output, &own->array);
  }
}

/* If only a Relu, or a Clip to constants, reads the result: that instruction, and its bounds. */
static onnxi_instruction *clamp_after(cpu_session *s, const onnxi_instruction *instruction,
                                      float *bounds) {
  const onnxi_slot *result = instruction->writes[0];
  onnxi_instruction *next = result && result->pending == 1 && !result->fed && !instruction->constant
                                ? result->reader
                                : NULL;
  if (!next || !next->needed || next->reads.data[0] != result || !IS_STANDARD(next->op) ||
      next->node->output.count != 1)
    return NULL;
  if (next->writes[0]->program != result->program) return NULL;
  int is_clip = !strcmp(next->op->op_type, "Clip");
  if (!is_clip && strcmp(next->op->op_type, "Relu") != 0) return NULL;
  bounds[0] = is_clip ? onnx_get_float(next->node, "min", -INFINITY) : 0;
  bounds[1] = is_clip ? onnx_get_float(next->node, "max", INFINITY) : INFINITY;
  for (size_t i = 1; i < next->reads.count; i++) {
    const onnx_array *bound = next->reads.data[i] && next->reads.data[i]->constant
                                  ? value_in(s, next->reads.data[i])
                                  : NULL;
    if (bound && i < 3 && bound->type == ONNX_FLOAT && onnx_array_count(bound) == 1)
      bounds[i - 1] = *(const float *)bound->data;
    else if (next->reads.data[i])
      return NULL;
  }
  return bounds[0] <= bounds[1] ? next : NULL;
}

static void apply(cpu_session *s, const onnxi_program *program, onnxi_instruction *instruction,
                  const onnx_array **inputs, onnx_array **outputs) {
  cpu_site site = {s, instruction};
  onnx_call call;
  float bounds[2];
  onnxi_start_call(&call, s->ctx, &cpu_driver, &site, instruction);
  call.inputs = inputs;
  call.outputs = outputs;
  call.state = &instruction->state;
  call.tuned = !s->config.portable;
  call.parallel_for = s->config.parallel_for;
  call.threads = s->config.threads;
  call.pool = s->config.user;
  for (size_t i = 0; i < instruction->node->input.count && i < 32; i++)
    call.constant_inputs |=
        (uint32_t)(inputs[i] && instruction->reads.data[i]->constant && !instruction->constant)
        << i;
  if (instruction->merged) {
    onnxi_share(&call, outputs[0], inputs[0]);
    return;
  }
  if (s->config.observe) s->config.observe(s->config.user, call.node, 0);
  if (onnxi_apply_rule(&call)) {
    int as_float = onnxi_runs_as_float(&call, &s->config);
    int may_clamp =
        call.op->flags & ONNXI_CLAMPS && outputs[0] && (as_float || outputs[0]->type == ONNX_FLOAT);
    onnxi_instruction *clamp = may_clamp ? clamp_after(s, instruction, bounds) : NULL;
    if (clamp) clamp->merged = 1, call.clamp = bounds;
    if (call.op->flags & ONNX_IN_PLACE) reuse_input(program, instruction, outputs[0]);
    if (as_float)
      onnxi_apply_as_float(&call);
    else
      onnxi_apply_kernel(&call);
  }
  if (s->config.observe) s->config.observe(s->config.user, call.node, 1);
  if (onnx_failed(s->ctx)) onnxi_locate_call(&call);
}

static void execute(cpu_session *s, const onnxi_program *program, onnxi_instruction *instruction) {
  const onnxi_block *workspace = s->workspace;
  size_t input_count = instruction->node->input.count,
         output_count = instruction->node->output.count;
  const onnx_array **inputs =
      (const onnx_array **)onnxi_pool_take(&s->pool, input_count * sizeof *inputs, &s->workspace);
  onnx_array **outputs =
      (onnx_array **)onnxi_pool_take(&s->pool, output_count * sizeof *outputs, &s->workspace);
  if (!inputs || !outputs) return;
  for (size_t i = 0; i < input_count; i++)
    inputs[i] = instruction->reads.data[i] ? value_in(s, instruction->reads.data[i]) : NULL;
  for (size_t i = 0; i < output_count; i++)
    outputs[i] = instruction->writes[i] ? onnxi_pool_array(&s->pool) : NULL;
  if (!onnx_failed(s->ctx)) apply(s, program, instruction, inputs, outputs);
  if (onnx_failed(s->ctx)) return;
  for (size_t i = 0; i < output_count; i++) {
    onnxi_slot *slot = instruction->writes[i];
    if (slot && !slot->value && (slot->pending || slot->constant))
      slot->value = outputs[i];
    else
      onnxi_pool_release(&s->pool, outputs[i]);
  }
  for (size_t i = 0; i < instruction->reads.count; i++) {
    onnxi_slot *slot = instruction->reads.data[i];
    if (slot && slot->program == program && !--slot->pending) drop_value(s, slot);
  }
  onnxi_pool_give_chain(&s->pool, &s->workspace, workspace);
}

/* Computes the wanted slots from those that are fed, and gives a reference to each. */
static void run_program(cpu_session *s, const onnxi_program *program, onnxi_slot *const *fed,
                        size_t fed_count, onnxi_slot *const *wanted, size_t count,
                        const onnx_array **results) {
  for (size_t i = 0; i < count; i++) wanted[i]->pending += wanted[i]->program == program;
  onnxi_mark_needed(s->ctx, program);
  for (size_t i = 0; i < program->instructions.count && !onnx_failed(s->ctx); i++)
    if (program->instructions.data[i]->needed) execute(s, program, program->instructions.data[i]);
  for (size_t i = 0; i < count && !onnx_failed(s->ctx); i++) {
    if ((results[i] = value_in(s, wanted[i])) != NULL) onnxi_pool_retain(NULL, results[i]);
    if (wanted[i]->program == program && !--wanted[i]->pending) drop_value(s, wanted[i]);
  }
  for (size_t i = 0; i < fed_count && !onnx_failed(s->ctx); i++) {
    fed[i]->fed = 0;
    drop_value(s, fed[i]);
  }
}

static void cpu_run_body(onnx_call *call, const onnx_graph *graph, const onnx_array *const *inputs,
                         const onnx_array **outputs) {
  cpu_session *s = session_of(call);
  const onnxi_program *body = ((const cpu_site *)call->host)->instruction->bodies;
  while (body->graph != graph) body = body->sibling;
  if (++s->iterations > s->config.max_iterations && s->config.max_iterations) {
    onnx_fail(s->ctx, ONNX_ERROR_LIMIT,
              "subgraphs ran more often than max_iterations, which is %lld",
              (long long)s->config.max_iterations);
    return;
  }
  for (size_t i = 0; i < graph->input.count; i++) {
    onnx_array *value = body->inputs[i]->value = onnxi_pool_array(&s->pool);
    if (value) onnxi_share(call, value, inputs[i]);
  }
  run_program(s, body, body->inputs, graph->input.count, body->outputs, graph->output.count,
              outputs);
}

/* Finds the slots of a run. One that was constant and is fed now stops being so, for good. */
static int find_ports(cpu_session *s, const onnx_feed *feeds, size_t feed_count,
                      const char *const *fetches, size_t fetch_count, onnxi_slot **ports) {
  int changed = 0;
  size_t found = 0;
  for (; found < feed_count &&
         (ports[found] = onnxi_slot_to_feed(s->ctx, s->program, &feeds[found])) != NULL;
       found++)
    ports[found]->fed = 1;
  for (size_t i = 0; i < fetch_count; i++)
    ports[feed_count + i] = onnxi_slot_to_fetch(s->ctx, s->program, fetches[i]);
  for (size_t i = 0; i < found; i++) {
    ports[i]->fed = 0;
    if (!onnx_failed(s->ctx)) ports[i]->ever_fed = 1, changed |= ports[i]->constant;
  }
  if (changed) start_afresh(s, 0);
  return !onnx_failed(s->ctx);
}

static void cpu_run(onnx_context *ctx, void *state, const onnx_feed *feeds, size_t feed_count,
                    const char *const *fetches, size_t fetch_count, const onnx_array **results) {
  cpu_session *s = (cpu_session *)state;
  onnxi_pool_give_chain(&s->pool, &s->workspace, NULL);
  onnxi_slot **ports = (onnxi_slot **)onnxi_pool_take(
      &s->pool, (feed_count + fetch_count) * sizeof *ports, &s->workspace);
  if (!ports || !find_ports(s, feeds, feed_count, fetches, fetch_count, ports)) return;
  onnxi_block *old_strings = s->strings;
  s->strings = NULL;
  s->iterations = 0;
  for (size_t i = 0; i < feed_count; i++) {
    onnxi_pool_release(&s->pool, ports[i]->value);
    ports[i]->value = adopt(s, &feeds[i].value, 0);
    ports[i]->fed = 1;
  }
  if (!onnx_failed(ctx))
    run_program(s, s->program, ports, feed_count, ports + feed_count, fetch_count, results);
  for (size_t i = 0; i < fetch_count && !onnx_failed(ctx); i++) {
    const onnxi_counted *own = onnxi_counted_of(results[i]), *holder = own->base ? own->base : own;
    if (holder->block && own->array.kind == ONNX_IS_TENSOR) continue;
    results[i] = adopt(s, &own->array, 1); /* it may lie in a feed, which the caller may now free */
    onnxi_pool_release(&s->pool, &own->array);
  }
  for (size_t i = 0; i < s->result_count && !onnx_failed(ctx); i++)
    onnxi_pool_release(&s->pool, s->results[i]);
  onnxi_pool_give_chain(&s->pool, &old_strings, NULL);
  s->results = (onnx_array **)onnxi_pool_take(&s->pool, fetch_count * sizeof *results, &s->strings);
  if (s->results && fetch_count) memcpy(s->results, results, fetch_count * sizeof *results);
  s->result_count = fetch_count;
  if (onnx_failed(ctx)) start_afresh(s, 1);
}

static void *cpu_create(onnx_context *ctx, const onnx_model *model,
                        const onnx_session_options *options) {
  cpu_session *s = (cpu_session *)onnx_alloc(ctx, 1, sizeof *s);
  if (!s) return NULL;
  s->ctx = s->pool.ctx = ctx;
  s->config = options->config;
  s->pool.config = &s->config;
  s->program = onnxi_compile(ctx, model, model->graph, &s->config);
  if (onnx_failed(ctx) == ONNX_ERROR_INVALID) { /* perhaps only out of order */
    onnx_clear(ctx);
    onnx_graph *sorted = onnx_clone_graph(ctx, model->graph);
    int code = onnx_sort_nodes(ctx, sorted);
    if (code)
      onnx_fail(ctx, code,
                "the nodes cannot be put in order: they form a cycle, or memory ran out");
    s->program = sorted ? onnxi_compile(ctx, model, sorted, &s->config) : NULL;
  }
  if (!s->program) return NULL;
  start_afresh(s, 1);
  return s;
}

static void cpu_close(void *state) { onnxi_pool_free(&((cpu_session *)state)->pool); }

const onnx_factory *onnx_cpu_factory(void) {
  static const onnx_factory factory = {"cpu", NULL, cpu_create, cpu_run, cpu_close};
  return &factory;
}
