/* Compiling a graph to a program, and finding what a run of it needs. */
#include "program.h"

typedef struct slot_scope {
  onnx_map names; /* to slots */
  const struct slot_scope *outer;
  const onnx_opsets *imports;
} slot_scope;

typedef struct {
  onnx_context *ctx;
  const onnx_session_config *config;
  onnxi_program *main;
  onnxi_library library;
  onnx_map operators;  /* op_types to the instruction that last had one */
  onnxi_slot left_out; /* stands for a function's input that its caller does not give */
  size_t nodes_left, unsupported;
  char missing[300];
} compiler;

static onnxi_slot *find_slot_named(const slot_scope *scope, onnx_string name) {
  onnxi_slot *slot = NULL;
  for (; scope && !slot; scope = scope->outer)
    slot = (onnxi_slot *)onnx_map_get(&scope->names, name);
  return slot;
}

static onnxi_slot *slot_to_read(compiler *c, const slot_scope *scope, onnx_string name) {
  onnxi_slot *slot = name.size ? find_slot_named(scope, name) : NULL;
  if (name.size && !slot)
    onnx_fail(c->ctx, ONNX_ERROR_INVALID, "'%.*s' is read, but nothing before defines it",
              ONNX_FORMAT(name));
  return slot == &c->left_out ? NULL : slot;
}

static void bind_name(compiler *c, slot_scope *scope, onnx_string name, onnxi_slot *slot) {
  void **place = onnx_map_put(c->ctx, &scope->names, name);
  if (place && *place)
    onnx_fail(c->ctx, ONNX_ERROR_INVALID, "'%.*s' is defined twice", ONNX_FORMAT(name));
  if (place) *place = slot;
}

static onnxi_slot *new_slot(compiler *c, onnxi_program *program, slot_scope *scope,
                            onnx_string name) {
  onnxi_slot *slot = (onnxi_slot *)onnx_alloc(c->ctx, 1, sizeof *slot);
  if (!slot) return NULL;
  slot->name = name;
  slot->program = program;
  slot->next = c->main->slots;
  c->main->slots = slot;
  bind_name(c, scope, name, slot);
  return slot;
}

/* A value from an outer graph is also read by each node whose body lies between. */
static void capture(compiler *c, const onnxi_program *program, onnxi_slot *slot) {
  for (; slot && slot->program != program && program->owner; program = program->outer)
    if (onnx_reserve(c->ctx, &program->owner->reads, 1, sizeof slot))
      program->owner->reads.data[program->owner->reads.count++] = slot;
}

static void note_unsupported(compiler *c, const onnx_node *node, int64_t opset) {
  char name[200];
  size_t used = strlen(c->missing),
         size = onnxi_format(name, sizeof name, " %.*s%s%.*s", ONNX_FORMAT(node->domain),
                             node->domain.size ? "." : "", ONNX_FORMAT(node->op_type));
  int is_standard = onnx_is_default_domain(node->domain) && !onnxi_knows_opset(node->domain, opset);
  onnxi_format(name + size, sizeof name - size, is_standard ? " at opset %lld," : ",",
               (long long)opset);
  size_t at = 0; /* strstr would cost a microcontroller a kilobyte */
  while (at < used && strncmp(c->missing + at, name, strlen(name)) != 0) at++;
  if (at == used) onnxi_format(c->missing + used, sizeof c->missing - used, "%s", name);
  c->unsupported++;
}

static void choose_operator(compiler *c, const slot_scope *scope, onnxi_instruction *instruction) {
  const onnx_node *node = instruction->node;
  int64_t opset = onnxi_find_opset(c->ctx, &c->library, scope->imports, node->domain);
  void **place = onnx_map_put(c->ctx, &c->operators, node->op_type);
  const onnxi_instruction *like = place ? (const onnxi_instruction *)*place : NULL;
  instruction->opset = (int32_t)opset;
  if (like && like->opset == opset && onnx_same(like->node->domain, node->domain)) {
    instruction->op = like->op;
    return;
  }
  const onnx_operator *op =
      onnxi_find_operator(node, c->config->operators, c->config->operator_count, NULL);
  if (!op && onnxi_knows_opset(node->domain, opset))
    op = onnxi_find_operator(node, NULL, 0, c->config->built_in);
  if (!op || !(op->kernel || op->flags & ONNX_VIEW)) note_unsupported(c, node, opset);
  instruction->op = op;
  if (place) *place = instruction;
}

static onnxi_program *compile_graph(compiler *c, const onnx_graph *graph, onnxi_program *outer,
                                    onnxi_instruction *owner, slot_scope *scope);
static void compile_nodes(compiler *c, onnxi_program *program, slot_scope *scope,
                          const onnx_graph *graph);

static void expand_function(compiler *c, onnxi_program *program, slot_scope *scope,
                            const onnx_function *function, const onnx_node *node) {
  const onnx_graph *body = onnxi_expand_call(c->ctx, &c->library, function, node, c->nodes_left);
  slot_scope inner;
  if (!body) return;
  memset(&inner, 0, sizeof inner);
  inner.imports = &function->opset_import;
  for (size_t i = 0; i < body->input.count; i++) {
    onnxi_slot *slot = i < node->input.count ? slot_to_read(c, scope, node->input.data[i]) : NULL;
    bind_name(c, &inner, body->input.data[i]->name, slot ? slot : &c->left_out);
  }
  compile_nodes(c, program, &inner, body);
  for (size_t i = 0; i < node->output.count; i++)
    if (node->output.data[i].size)
      bind_name(c, scope, node->output.data[i],
                slot_to_read(c, &inner, body->output.data[i]->name));
}

static void compile_node(compiler *c, onnxi_program *program, slot_scope *scope,
                         const onnx_node *node) {
  onnx_context *ctx = c->ctx;
  const onnx_attribute *constant =
      onnx_is(node->op_type, "Constant") && onnx_is_default_domain(node->domain)
          ? onnx_find_attribute(node, "value")
          : NULL;
  if (constant && constant->type == ONNX_ATTR_TENSOR && constant->value.t &&
      node->output.count == 1) {
    onnxi_slot *slot = new_slot(c, program, scope, node->output.data[0]);
    if (slot) slot->weight = constant->value.t;
    return;
  }
  onnxi_instruction *instruction = (onnxi_instruction *)onnx_alloc(ctx, 1, sizeof *instruction);
  onnxi_slot **writes = (onnxi_slot **)onnx_alloc(ctx, node->output.count, sizeof *writes);
  if (!instruction || !writes ||
      !onnx_reserve(ctx, &instruction->reads, node->input.count, sizeof *writes))
    return;
  instruction->node = node;
  instruction->writes = writes;
  choose_operator(c, scope, instruction);
  for (size_t i = 0; i < node->input.count; i++) {
    onnxi_slot *slot = instruction->reads.data[instruction->reads.count++] =
        slot_to_read(c, scope, node->input.data[i]);
    if (slot) slot->reader = instruction;
    capture(c, program, slot);
  }
  for (size_t i = 0; i < node->attribute.count; i++) {
    const onnx_attribute *attribute = &node->attribute.data[i];
    slot_scope inner = {{{NULL, 0, 0}, NULL, 0, 0}, scope, scope->imports};
    onnxi_program *body = attribute->type == ONNX_ATTR_GRAPH && attribute->value.g
                              ? compile_graph(c, attribute->value.g, program, instruction, &inner)
                              : NULL;
    if (body) body->sibling = instruction->bodies, instruction->bodies = body;
  }
  for (size_t i = 0; i < node->output.count; i++)
    if (node->output.data[i].size &&
        (writes[i] = new_slot(c, program, scope, node->output.data[i])) != NULL)
      writes[i]->producer = instruction;
  if (c->main->widest < node->input.count) c->main->widest = node->input.count;
  if (c->main->widest < node->output.count) c->main->widest = node->output.count;
  if (onnx_reserve(ctx, &program->instructions, 1, sizeof instruction))
    program->instructions.data[program->instructions.count++] = instruction;
}

static void compile_nodes(compiler *c, onnxi_program *program, slot_scope *scope,
                          const onnx_graph *graph) {
  if (c->nodes_left <= graph->node.count)
    onnx_fail(c->ctx, ONNX_ERROR_LIMIT,
              "with its functions the model has more nodes than max_nodes allows");
  if (!onnx_nest(c->ctx, 3)) return;
  c->nodes_left -= (size_t)graph->node.count + 1;
  for (size_t i = 0; i < graph->node.count && !onnx_failed(c->ctx); i++) {
    const onnx_function *function = onnxi_find_function(&c->library, graph->node.data[i]);
    if (function)
      expand_function(c, program, scope, function, graph->node.data[i]);
    else
      compile_node(c, program, scope, graph->node.data[i]);
  }
  onnx_nest(c->ctx, -3);
}

static onnxi_program *compile_graph(compiler *c, const onnx_graph *graph, onnxi_program *outer,
                                    onnxi_instruction *owner, slot_scope *scope) {
  onnx_context *ctx = c->ctx;
  onnxi_program *program = (onnxi_program *)onnx_alloc(ctx, 1, sizeof *program);
  onnxi_slot **ports = (onnxi_slot **)onnx_alloc(
                 ctx, (size_t)graph->input.count + graph->output.count, sizeof *ports),
             *slot;
  onnx_string rest = onnx_unknown(graph), sparse, name;
  if (!program || !ports) return NULL;
  if (!outer) c->main = program;
  program->graph = graph;
  program->outer = outer;
  program->owner = owner;
  program->inputs = ports;
  program->outputs = ports + graph->input.count;
  onnx_reserve(ctx, &program->instructions, graph->node.count, sizeof owner);
  onnx_map_reserve(ctx, &scope->names,
                   (size_t)graph->node.count + graph->initializer.count + graph->input.count);
  for (size_t i = 0; i < graph->initializer.count &&
                     (slot = new_slot(c, program, scope, graph->initializer.data[i]->name)) != NULL;
       i++)
    slot->weight = graph->initializer.data[i];
  while (onnx_next_bytes(&rest, 15, &sparse)) {
    onnx_array *dense = onnxi_array_from_sparse(ctx, sparse, 0x7fffffff, &name);
    if (dense && !dense->data)
      onnx_fail(ctx, ONNX_ERROR_LIMIT, "sparse tensor '%.*s' would take 2 GiB or more",
                ONNX_FORMAT(name));
    if ((slot = new_slot(c, program, scope, name)) != NULL) slot->preset = dense;
  }
  for (size_t i = 0; i < graph->input.count; i++) {
    slot = (onnxi_slot *)onnx_map_get(&scope->names, graph->input.data[i]->name);
    if (!slot || slot->info) slot = new_slot(c, program, scope, graph->input.data[i]->name);
    if ((ports[i] = slot) != NULL) slot->info = graph->input.data[i];
  }
  compile_nodes(c, program, scope, graph);
  for (size_t i = 0; i < graph->output.count; i++) {
    capture(c, program, program->outputs[i] = slot_to_read(c, scope, graph->output.data[i]->name));
    if (!program->outputs[i])
      onnx_fail(ctx, ONNX_ERROR_INVALID, "a graph's output %zu is left out", i);
  }
  return onnx_failed(ctx) ? NULL : program;
}

onnxi_program *onnxi_compile(onnx_context *ctx, const onnx_model *model, const onnx_graph *graph,
                             const onnx_session_config *config) {
  slot_scope scope = {{{NULL, 0, 0}, NULL, 0, 0}, NULL, &model->opset_import};
  compiler c;
  memset(&c, 0, sizeof c);
  c.ctx = ctx;
  c.config = config;
  c.nodes_left = config->max_nodes ? config->max_nodes + 1 : (size_t)graph->node.count + 1000000;
  onnxi_open_library(ctx, &c.library, model);
  onnxi_program *program = compile_graph(&c, graph, NULL, NULL, &scope);
  if (c.unsupported) {
    size_t size = strlen(c.missing);
    c.missing[size - 1] = 0;
    onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED, "unsupported operators:%s%s", c.missing,
              size + 4 >= sizeof c.missing ? "..." : "");
  }
  if (!program || onnx_failed(ctx)) return NULL;
  program->names = scope.names;
  return program;
}

/* ---- Runs ---- */

static onnxi_slot *slot_or_choices(onnx_context *ctx, const onnxi_program *program,
                                   const char *name, const onnx_value_infos *list,
                                   const char *what) {
  onnxi_slot *slot = (onnxi_slot *)onnx_map_get(&program->names, onnx_text(name));
  char choices[200] = "";
  for (size_t i = 0, size = 0; !slot && i < list->count; i++)
    size += onnxi_format(choices + size, sizeof choices - size, "%s%.*s", i ? ", " : "",
                         ONNX_FORMAT(list->data[i]->name));
  if (!slot)
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the model has no value '%.*s'; its %s are: %s",
              ONNX_FORMAT(onnx_text(name)), what, *choices ? choices : "none");
  return onnx_failed(ctx) ? NULL : slot;
}

onnxi_slot *onnxi_slot_to_fetch(onnx_context *ctx, const onnxi_program *program, const char *name) {
  return slot_or_choices(ctx, program, name, &program->graph->output, "outputs");
}

static int is_whole(const onnx_array *array, int depth) {
  if (!array || depth > 2 || array->kind > ONNX_IS_NOTHING) return 0;
  if (array->kind == ONNX_IS_TENSOR)
    return onnx_array_count(array) >= 0 &&
           (onnx_data_type_bits(array->type) || array->type == ONNX_STRING) &&
           (array->data || !onnx_array_count(array));
  if (array->kind == ONNX_IS_NOTHING) return !depth;
  for (int64_t i = 0; i < array->count; i++)
    if (!array->items || !is_whole(array->items[i], depth + 1)) return 0;
  if (array->kind == ONNX_IS_SEQUENCE) return array->count >= 0;
  return array->count == 2 && onnx_array_count(array->items[0]) >= 0 &&
         onnx_array_count(array->items[0]) == onnx_array_count(array->items[1]);
}

onnxi_slot *onnxi_slot_to_feed(onnx_context *ctx, const onnxi_program *program,
                               const onnx_feed *feed) {
  onnxi_slot *slot = slot_or_choices(ctx, program, feed->name, &program->graph->input, "inputs");
  const onnx_array *given = &feed->value;
  onnx_array wanted;
  char texts[2][80];
  if (!slot) return NULL;
  onnxi_array_of_type(ctx, &wanted, slot->info ? &slot->info->type : NULL);
  if (!wanted.type && slot->weight) wanted.type = slot->weight->data_type;
  int suits = !wanted.type ||
              (given->kind == ONNX_IS_NOTHING ? wanted.optional : given->kind == wanted.kind);
  if (given->kind == ONNX_IS_TENSOR)
    suits &= (!wanted.type || given->type == wanted.type) &&
             (wanted.rank < 0 || given->rank == wanted.rank);
  for (int32_t i = 0; suits && given->kind == ONNX_IS_TENSOR && i < wanted.rank; i++)
    suits = wanted.dims[i] < 0 || wanted.dims[i] == given->dims[i];
  if (!suits)
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' must be %s, but is %s", feed->name,
              onnx_describe_array(&wanted, texts[0], sizeof texts[0]),
              onnx_describe_array(given, texts[1], sizeof texts[1]));
  if (!is_whole(given, 0))
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' lacks a valid type, a shape or its data", feed->name);
  for (int64_t i = 0; !onnx_failed(ctx) && wanted.type && !wanted.of_maps &&
                      given->kind == ONNX_IS_SEQUENCE && i < given->count;
       i++)
    if (given->items[i]->kind != ONNX_IS_TENSOR || given->items[i]->type != wanted.type)
      onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' must hold tensors of %s", feed->name,
                onnx_data_type_name(wanted.type));
  if (!onnx_failed(ctx) && wanted.type && given->kind == ONNX_IS_MAP &&
      (given->items[0]->type != wanted.key_type || given->items[1]->type != wanted.type))
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' must map %s to %s", feed->name,
              onnx_data_type_name(wanted.key_type), onnx_data_type_name(wanted.type));
  if (slot->fed) onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "'%s' is fed twice", feed->name);
  return onnx_failed(ctx) ? NULL : slot;
}

static void require_source(onnx_context *ctx, const onnxi_slot *slot) {
  if (slot->pending && !slot->fed && !slot->weight && !slot->preset)
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "input '%.*s' is needed, but not fed",
              ONNX_FORMAT(slot->name));
}

void onnxi_mark_needed(onnx_context *ctx, const onnxi_program *program) {
  for (size_t i = program->instructions.count; i--;) {
    onnxi_instruction *instruction = program->instructions.data[i];
    instruction->needed = instruction->merged = 0;
    for (size_t k = 0; k < instruction->node->output.count; k++) {
      const onnxi_slot *slot = instruction->writes[k];
      instruction->needed |=
          slot && slot->pending && !slot->fed && !(slot->constant && slot->value);
    }
    for (size_t k = 0; instruction->needed && k < instruction->reads.count; k++)
      if (instruction->reads.data[k] && instruction->reads.data[k]->program == program)
        instruction->reads.data[k]->pending++;
  }
  for (size_t i = 0; !program->outer && i < program->graph->input.count; i++)
    require_source(ctx, program->inputs[i]);
}

int onnxi_is_repeatable(const onnxi_instruction *instruction) {
  const onnx_operator *op = instruction->op;
  onnx_string name = onnx_text(op->op_type);
  return !instruction->bodies &&
         (IS_STANDARD(op) || onnx_is(onnx_text(op->domain), "ai.onnx.ml")) &&
         strncmp(op->op_type, "Random", 6) != 0 && !onnx_is(name, "Multinomial") &&
         !onnx_is(name, "Bernoulli") && !onnx_is(name, "Dropout");
}

void onnxi_start_call(onnx_call *call, onnx_context *ctx, const onnxi_driver *driver, void *host,
                      onnxi_instruction *instruction) {
  memset(call, 0, sizeof *call);
  call->ctx = ctx;
  call->driver = driver;
  call->host = host;
  call->mode = ONNXI_CALL_RUNS;
  call->node = instruction->node;
  call->op = instruction->op;
  call->opset = instruction->opset;
  call->random_state = &instruction->random_state;
}
