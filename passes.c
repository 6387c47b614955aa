/* onnxc: rewriting. The index of a graph, the edits that keep it current, the driver, the passes.
 * Copyright (c) 2026 The onnxc authors. SPDX-License-Identifier: MIT
 *
 * Every edit allocates first and changes afterwards, and writing the index back allocates nothing.
 * So the model is valid and equivalent whenever memory runs out. */
#include "onnx.h"

#include <string.h>

/* ---- The index ---- */

typedef struct scope_entry scope_entry;
typedef struct step_entry step_entry;
typedef struct value_entry value_entry;

/* One reading of a value, in that value's list of readers. */
typedef struct use_entry {
  struct use_entry *next, **back;
  value_entry *value;
  step_entry *step; /* null for a graph's output */
} use_entry;

struct value_entry {
  onnx_value is;
  scope_entry *scope;
  use_entry *readers;
  onnx_tensor *initializer;
  value_entry *next_initializer, *next_suspect;
  uint8_t is_input, is_output, removed, folded, suspect;
  uint8_t pinned;    /* named by bytes that cannot be edited, such as training info */
  uint8_t ambiguous; /* an inner or an outer graph has another value of this name */
};

/* What to do at the nodes of one operator. */
typedef struct {
  uint32_t *passes, count;
  uint32_t shape_rule;
} operator_plan;

struct step_entry {
  onnx_step is;
  scope_entry *scope, *bodies;
  step_entry *previous, *next, *next_waiting;
  use_entry *inputs;
  value_entry **outputs;
  const operator_plan *plan;
  uint32_t input_count, output_count, sweep;
  uint8_t waiting;
};

struct scope_entry {
  onnx_graph *graph;
  step_entry *owner, *first, *last;
  scope_entry *outer, *sibling;
  use_entry *outputs;
  value_entry *initializers, **initializers_end, **unexamined;
  onnx_map names;
};

typedef struct {
  onnx_rewriter is;
  onnx_model *model;
  scope_entry *root;
  void (*infer)(onnx_rewriter *, onnx_step *);
  onnx_pass_report *passes;
  void **states;
  size_t pass_count, changes, size, fresh_count; /* size counts steps and values ever indexed */
  onnx_map plans, graphs, functions;
  onnx_map taken;        /* the names in use that the main graph does not define */
  value_entry *suspects; /* may have lost their last reader */
  step_entry *waiting, *last_waiting;
  const step_entry *drafted; /* the source of the latest draft, and the step that it became */
  step_entry *committed;
  onnx_node draft;
  int32_t opset;
  uint32_t sweep, position;
} optimizer;

/* The public structs open the private ones. */
#define OPTIMIZER(rw) ((optimizer *)(void *)(rw))
#define STEP(step) ((step_entry *)(void *)(step))
#define VALUE(value) ((value_entry *)(void *)(value))
#define CONST_STEP(step) ((const step_entry *)(const void *)(step))
#define CONST_VALUE(value) ((const value_entry *)(const void *)(value))
#define NEW(o, T, count) ((T *)onnx_scratch((o)->is.ctx, count, sizeof(T)))

enum { MODEL_FUNCTION = 25 }; /* the field whose names are in a scope of their own */
enum { MAX_AXES = 16 };       /* passes leave tensors of a higher rank alone */

/* Stands for what is left out. Nothing writes to it. */
static const onnx_value no_value = {{"", 0}, NULL, NULL, NULL, NULL, 0, 0, -1, NULL, NULL};

static onnx_string bytes_at(const void *data, size_t size) {
  onnx_string bytes = {(const char *)data, size};
  return bytes;
}

static int is_among(onnx_string word, const char *words) {
  for (size_t size; *words; words += size + (words[size] == ' ')) {
    for (size = 0; words[size] && words[size] != ' ';) size++;
    if (size == word.size && !memcmp(words, word.data, size)) return 1;
  }
  return 0;
}

static value_entry *look_up(const scope_entry *scope, onnx_string name) {
  for (; scope && name.size; scope = scope->outer) {
    value_entry *value = (value_entry *)onnx_map_get(&scope->names, name);
    if (value && !value->removed) return value;
  }
  return NULL;
}

/* Queues a step that this sweep has passed. Wide ones wait for the next, to keep time linear. */
static void revisit(optimizer *o, step_entry *step) {
  if (!step || step->waiting || !o->sweep || step->sweep != o->sweep || step->input_count > 16)
    return;
  step->waiting = 1;
  step->next_waiting = NULL;
  *(o->waiting ? &o->last_waiting->next_waiting : &o->waiting) = step;
  o->last_waiting = step;
}

static void suspect(optimizer *o, value_entry *value) {
  if (value->suspect) return;
  value->suspect = 1;
  value->next_suspect = o->suspects;
  o->suspects = value;
}

static void link_use(optimizer *o, use_entry *use, value_entry *value) {
  use->value = value;
  if (!value) return;
  if (value->is.reader_count++ == 1 && value->readers) revisit(o, value->readers->step);
  use->next = value->readers;
  use->back = &value->readers;
  if (use->next) use->next->back = &use->next;
  value->readers = use;
}

static void unlink_use(optimizer *o, use_entry *use) {
  value_entry *value = use->value;
  if (!value) return;
  *use->back = use->next;
  if (use->next) use->next->back = use->back;
  if (!--value->is.reader_count) suspect(o, value);
  if (value->is.reader_count == 1 && value->readers) revisit(o, value->readers->step);
}

static void take_name(optimizer *o, onnx_string name) {
  void **slot = onnx_map_put(o->is.ctx, &o->taken, name);
  if (slot) *slot = o;
}

/* The value of that name in a scope, made if it is new. */
static value_entry *define(optimizer *o, scope_entry *scope, onnx_string name) {
  if (scope->outer) take_name(o, name);
  void **slot = onnx_map_put(o->is.ctx, &scope->names, name);
  if (!slot || *slot) return slot ? (value_entry *)*slot : NULL;
  value_entry *value = NEW(o, value_entry, 1);
  if (!value) return NULL;
  value->is.name = name;
  value->is.graph = scope->graph;
  value->is.rank = -1;
  value->scope = scope;
  o->size++;
  return (value_entry *)(*slot = value);
}

static void set_constant(value_entry *value, const onnx_tensor *tensor) {
  if (!tensor || onnx_tensor_count(tensor) < 0) return;
  value->is.constant = tensor;
  value->is.elem_type = tensor->data_type;
  value->is.rank = (int32_t)tensor->dims.count;
  value->is.dims = tensor->dims.data;
}

static void list_initializer(value_entry *value, onnx_tensor *tensor) {
  value->initializer = tensor;
  *value->scope->initializers_end = value;
  value->scope->initializers_end = &value->next_initializer;
}

/* The first declaration counts. A loop may change the sizes that its body declares for an input. */
static void declare(optimizer *o, value_entry *value, const onnx_value_info *info) {
  const onnx_shape *shape = &info->type.tensor_type.shape;
  if (!value->is.info) value->is.info = info;
  if (!value->is.elem_type) value->is.elem_type = info->type.tensor_type.elem_type;
  if (value->is.rank >= 0 || !(shape->present || shape->dim.count)) return;
  int64_t *dims = value->is_input && value->scope->outer ? NULL : NEW(o, int64_t, shape->dim.count);
  for (size_t i = 0; dims && i < shape->dim.count; i++)
    dims[i] = shape->dim.data[i].dim_value > 0 ? shape->dim.data[i].dim_value : -1;
  value->is.rank = (int32_t)shape->dim.count;
  value->is.dims = dims;
}

/* Whatever reads as a name anywhere in these bytes keeps its name and its value. */
static void pin_names(optimizer *o, const scope_entry *scope, onnx_string bytes, int depth) {
  for (onnx_field field; onnx_next_field(&bytes, &field);) {
    if (field.wire_type != ONNX_WIRE_BYTES || (!depth && field.number == MODEL_FUNCTION)) continue;
    value_entry *value = field.bytes.size < 4096 ? look_up(scope, field.bytes) : NULL;
    if (value) {
      value->is.reader_count += !value->pinned;
      value->is.constant = NULL;
      value->pinned = 1;
    } else if (field.bytes.size < 256) {
      take_name(o, field.bytes);
    }
    if (depth < 32) pin_names(o, scope, field.bytes, depth + 1);
  }
}

/* A Constant's value as a tensor, or null. */
static onnx_tensor *tensor_of_constant(onnx_context *ctx, const onnx_node *node) {
  const onnx_attribute *only = node->attribute.count == 1 ? node->attribute.data : NULL;
  int32_t type = only ? only->type : ONNX_ATTR_UNDEFINED;
  if (type == ONNX_ATTR_TENSOR) return only->value.t;
  int is_list = type >= ONNX_ATTR_FLOATS;
  if (is_list) type -= ONNX_ATTR_FLOATS - ONNX_ATTR_FLOAT;
  if (type < ONNX_ATTR_FLOAT || type > ONNX_ATTR_STRING) return NULL;
  int64_t count = is_list ? only->value.ints.count : 1, none = 0;
  const void *values = is_list ? (const void *)only->value.ints.data : &only->value;
  int32_t data_type = type == ONNX_ATTR_INT ? ONNX_INT64 : ONNX_FLOAT;
  if (type != ONNX_ATTR_STRING)
    return onnx_make_tensor(ctx, NULL, data_type, &count, (size_t)is_list, data_type, values,
                            (size_t)count);
  onnx_tensor *tensor = onnx_make_tensor(ctx, NULL, ONNX_STRING, &none, 1, ONNX_STRING, ONNX_NONE);
  if (!tensor || !onnx_reserve(ctx, &tensor->string_data, (size_t)count + 1, sizeof(onnx_string)))
    return NULL;
  if (count) memcpy(tensor->string_data.data, values, (size_t)count * sizeof(onnx_string));
  tensor->string_data.count = (uint32_t)(tensor->dims.data[0] = count);
  tensor->dims.count = (uint32_t)is_list;
  return tensor;
}

/* The default domain's version, if the node is surely one of its operators as we know them. */
static int32_t opset_for(const optimizer *o, const onnx_node *node) {
  if (!onnx_is_default_domain(node->domain) || onnx_map_get(&o->functions, node->op_type)) return 0;
  for (size_t i = 0; i < node->attribute.count; i++) {
    const onnx_attribute *attribute = &node->attribute.data[i];
    if (!attribute->type || (attribute->rare && attribute->rare->ref_attr_name.size)) return 0;
  }
  return o->opset;
}

static uint32_t shape_rule_for(onnx_string op_type);

static const operator_plan *plan_for(optimizer *o, const onnx_node *node, int32_t opset) {
  onnx_string op_type = opset ? node->op_type : onnx_text("");
  void **slot = onnx_map_put(o->is.ctx, &o->plans, op_type);
  if (!slot || *slot) return slot ? (const operator_plan *)*slot : NULL;
  operator_plan *plan = NEW(o, operator_plan, 1);
  if (!plan || (plan->passes = NEW(o, uint32_t, o->pass_count)) == NULL) return NULL;
  for (uint32_t i = 0; i < o->pass_count; i++) {
    const onnx_pass *pass = o->passes[i].pass;
    if (pass->rewrite_node && (!pass->op_types || is_among(op_type, pass->op_types)))
      plan->passes[plan->count++] = i;
  }
  plan->shape_rule = shape_rule_for(op_type);
  return (const operator_plan *)(*slot = plan);
}

/* Uses with their values, not linked yet. */
static use_entry *resolve_inputs(optimizer *o, step_entry *step, const onnx_node *node) {
  use_entry *uses = NEW(o, use_entry, node->input.count);
  for (size_t i = 0; uses && i < node->input.count; i++) {
    uses[i].step = step;
    uses[i].value = look_up(step->scope, node->input.data[i]);
    if (uses[i].value || !node->input.data[i].size) continue;
    onnx_fail(o->is.ctx, ONNX_ERROR_INVALID,
              "%.*s node '%.*s' reads '%.*s', which is not defined, or depends on the node itself",
              ONNX_FORMAT(node->op_type), ONNX_FORMAT(node->name),
              ONNX_FORMAT(node->input.data[i]));
    return NULL;
  }
  return uses;
}

static void note_constant(optimizer *o, step_entry *step) {
  if (!onnx_step_is(&step->is, "Constant") || !step->output_count || !step->outputs[0]) return;
  onnx_toggle_scratch(o->is.ctx);
  set_constant(step->outputs[0], tensor_of_constant(o->is.ctx, step->is.node));
  onnx_toggle_scratch(o->is.ctx);
}

static scope_entry *index_graph(optimizer *o, onnx_graph *graph, step_entry *owner);

static void index_bodies(optimizer *o, step_entry *step, onnx_attribute *attribute) {
  size_t count;
  onnx_get_graphs(attribute, &count);
  onnx_graph **graphs =
      attribute->type == ONNX_ATTR_GRAPH ? &attribute->value.g : attribute->value.graphs.data;
  for (size_t i = 0; i < count; i++) {
    /* A builder may have given one graph to two branches, which could then not be edited apart. */
    if (onnx_map_get(&o->graphs, bytes_at(&graphs[i], sizeof(onnx_graph *)))) {
      onnx_graph *copy = (onnx_graph *)onnx_copy(o->is.ctx, ONNX_GRAPH(graphs[i]));
      if (copy) graphs[i] = copy;
    }
    scope_entry *body = index_graph(o, graphs[i], step);
    void **seen =
        body ? onnx_map_put(o->is.ctx, &o->graphs, bytes_at(&body->graph, sizeof(onnx_graph *)))
             : NULL;
    if (!seen) return;
    *seen = body;
    body->sibling = step->bodies;
    step->bodies = body;
  }
}

/* Indexes a node, and lists it before `next`, or last. */
static step_entry *index_node(optimizer *o, scope_entry *scope, onnx_node *node, step_entry *next) {
  step_entry *step = NEW(o, step_entry, 1);
  if (!step) return NULL;
  step->is.node = node;
  step->is.graph = scope->graph;
  step->is.parent = scope->owner ? &scope->owner->is : NULL;
  step->is.opset = opset_for(o, node);
  step->is.revision = 1;
  step->scope = scope;
  step->plan = plan_for(o, node, step->is.opset);
  step->inputs = resolve_inputs(o, step, node);
  step->outputs = NEW(o, value_entry *, node->output.count);
  if (!step->inputs || !step->outputs) return NULL;
  for (; step->input_count < node->input.count; step->input_count++)
    link_use(o, &step->inputs[step->input_count], step->inputs[step->input_count].value);
  for (size_t i = 0; i < node->attribute.count; i++) {
    index_bodies(o, step, &node->attribute.data[i]);
    pin_names(o, scope, onnx_unknown(&node->attribute.data[i]), 1);
  }
  for (; step->output_count < node->output.count; step->output_count++) {
    onnx_string name = node->output.data[step->output_count];
    size_t known = scope->names.items.count;
    value_entry *value = name.size ? define(o, scope, name) : NULL;
    if (value && known == scope->names.items.count)
      onnx_fail(o->is.ctx, ONNX_ERROR_INVALID, "'%.*s' is defined twice", ONNX_FORMAT(name));
    else if (value)
      value->is.producer = &step->is;
    step->outputs[step->output_count] = value;
  }
  note_constant(o, step);
  pin_names(o, scope, onnx_unknown(node), 1);
  if (onnx_failed(o->is.ctx)) return NULL;
  step->next = next;
  step->previous = next ? next->previous : scope->last;
  *(step->previous ? &step->previous->next : &scope->first) = step;
  *(next ? &next->previous : &scope->last) = step;
  o->size++;
  return step;
}

static void index_sources(optimizer *o, scope_entry *scope) {
  const onnx_graph *graph = scope->graph;
  onnx_string rest = onnx_unknown(graph), sparse, values, name;
  value_entry *value;
  for (size_t i = 0;
       i < graph->input.count && (value = define(o, scope, graph->input.data[i]->name)) != NULL;
       i++)
    value->is_input = 1;
  for (size_t i = 0; i < graph->initializer.count; i++) {
    onnx_tensor *tensor = graph->initializer.data[i];
    if ((value = define(o, scope, tensor->name)) == NULL) return;
    if (value->initializer) {
      onnx_fail(o->is.ctx, ONNX_ERROR_INVALID, "two initializers are named '%.*s'",
                ONNX_FORMAT(tensor->name));
      return;
    }
    list_initializer(value, tensor);
    if (!value->is_input || (o->model->ir_version < 4 && !scope->outer))
      set_constant(value, tensor);
  }
  for (size_t i = 0;
       i < graph->input.count && (value = look_up(scope, graph->input.data[i]->name)) != NULL; i++)
    declare(o, value, graph->input.data[i]);
  while (onnx_next_bytes(&rest, 15, &sparse)) /* sparse_initializer.values.name */
    while (onnx_next_bytes(&sparse, 1, &values))
      while (onnx_next_bytes(&values, 8, &name)) define(o, scope, name);
}

static scope_entry *index_graph(optimizer *o, onnx_graph *graph, step_entry *owner) {
  onnx_context *ctx = o->is.ctx;
  scope_entry *scope = NEW(o, scope_entry, 1);
  use_entry *outputs = NEW(o, use_entry, graph->output.count);
  if (!scope || !outputs || !onnx_nest(ctx, 3)) return NULL;
  scope->graph = graph;
  scope->owner = owner;
  scope->outer = owner ? owner->scope : NULL;
  scope->outputs = outputs;
  scope->unexamined = scope->initializers_end = &scope->initializers;
  onnx_map_reserve(
      ctx, &scope->names,
      (graph->input.count + (size_t)graph->initializer.count + graph->node.count) / 4 * 5 + 4);
  index_sources(o, scope);
  for (size_t i = 0; i < graph->node.count; i++) index_node(o, scope, graph->node.data[i], NULL);
  onnx_nest(ctx, -3);
  for (size_t i = 0; i < graph->output.count; i++) {
    value_entry *value = look_up(scope, graph->output.data[i]->name);
    if (!value)
      onnx_fail(ctx, ONNX_ERROR_INVALID, "nothing defines the output '%.*s'",
                ONNX_FORMAT(graph->output.data[i]->name));
    if (!value) return NULL;
    link_use(o, &outputs[i], value);
    value->is_output = 1;
    if (value->is.producer && value->scope == scope) declare(o, value, graph->output.data[i]);
  }
  for (size_t i = 0; i < graph->value_info.count; i++) {
    value_entry *value =
        (value_entry *)onnx_map_get(&scope->names, graph->value_info.data[i]->name);
    if (value && value->is.producer) declare(o, value, graph->value_info.data[i]);
    if (!value) take_name(o, graph->value_info.data[i]->name);
  }
  pin_names(o, scope, onnx_unknown(graph), 1);
  return onnx_failed(ctx) ? NULL : scope;
}

/* Only when all is indexed does it show which inner names an outer graph has too. */
static void find_ambiguous(const step_entry *step) {
  for (const scope_entry *body = step->bodies; body; body = body->sibling) {
    for (size_t i = 0; i < body->names.items.count; i++) {
      value_entry *outer = look_up(body->outer, body->names.items.data[i].key);
      if (outer) outer->ambiguous = VALUE(body->names.items.data[i].value)->ambiguous = 1;
    }
    for (const step_entry *inner = body->first; inner; inner = inner->next) find_ambiguous(inner);
  }
}

static void drop_stale(const scope_entry *scope, onnx_value_infos *list, int are_inputs) {
  uint32_t kept = 0;
  for (size_t i = 0; i < list->count; i++) {
    const value_entry *value = NULL;
    for (const scope_entry *at = scope; at && !value; at = at->outer)
      value = (const value_entry *)onnx_map_get(&at->names, list->data[i]->name);
    int stale = value && (value->removed || (are_inputs ? !value->is_input : value->folded));
    if (!stale) list->data[kept++] = list->data[i];
  }
  list->count = kept;
}

static void write_back(const scope_entry *scope) {
  onnx_graph *graph = scope->graph;
  graph->node.count = graph->initializer.count = 0;
  for (const step_entry *step = scope->first; step; step = step->next) {
    if (!step->is.revision) continue;
    graph->node.data[graph->node.count++] = step->is.node;
    for (const scope_entry *body = step->bodies; body; body = body->sibling) write_back(body);
  }
  for (const value_entry *value = scope->initializers; value; value = value->next_initializer)
    if (!value->removed) graph->initializer.data[graph->initializer.count++] = value->initializer;
  drop_stale(scope, &graph->input, 1);
  drop_stale(scope, &graph->value_info, 0);
}

/* ---- Questions ---- */

static onnx_value *or_none(value_entry *value) {
  const onnx_value *none = &no_value;
  if (!value) memcpy(&value, &none, sizeof(value_entry *));
  return (onnx_value *)(void *)value;
}

onnx_value *onnx_input(const onnx_step *step, size_t index) {
  return or_none(
      step && index < CONST_STEP(step)->input_count ? CONST_STEP(step)->inputs[index].value : NULL);
}

onnx_value *onnx_output(const onnx_step *step, size_t index) {
  return or_none(step && index < CONST_STEP(step)->output_count ? CONST_STEP(step)->outputs[index]
                                                                : NULL);
}

int onnx_step_is(const onnx_step *step, const char *op_types) {
  return step && step->opset && is_among(step->node->op_type, op_types);
}

onnx_step *onnx_producer(const onnx_value *value, const char *op_types) {
  return onnx_step_is(value->producer, op_types) && onnx_output(value->producer, 0) == value
             ? value->producer
             : NULL;
}

/* Whether no output but the first is read. */
static int has_one_result(const onnx_step *step) {
  for (size_t i = 1; i < step->node->output.count; i++)
    if (onnx_output(step, i)->reader_count) return 0;
  return 1;
}

onnx_step *onnx_sole_producer(const onnx_value *value, const char *op_types) {
  onnx_step *reader = NULL,
            *step = value->reader_count == 1 ? onnx_producer(value, op_types) : NULL;
  if (step) onnx_readers(value, &reader, 1);
  return reader && reader->graph == step->graph && has_one_result(step) ? step : NULL;
}

size_t onnx_readers(const onnx_value *value, onnx_step **steps, size_t capacity) {
  const use_entry *use = value->name.size ? CONST_VALUE(value)->readers : NULL;
  size_t count = 0;
  for (; count < capacity && count < value->reader_count; use = use ? use->next : NULL)
    steps[count++] = use && use->step ? &use->step->is : NULL;
  return count;
}

onnx_value *onnx_value_at(const onnx_step *step, onnx_string name) {
  return (onnx_value *)(void *)look_up(CONST_STEP(step)->scope, name);
}

int64_t onnx_dim(const onnx_value *value, int64_t axis) {
  if (axis < 0) axis += value->rank;
  return value->dims && axis >= 0 && axis < value->rank && value->dims[axis] >= 0
             ? value->dims[axis]
             : -1;
}

int64_t onnx_read_constant(onnx_rewriter *rw, const onnx_value *value, int32_t values_type,
                           void *values, size_t capacity) {
  const onnx_tensor *tensor = value->constant;
  if (!tensor || onnx_failed(rw->ctx) || (uint64_t)onnx_tensor_count(tensor) > capacity) return -1;
  if (!onnx_read_tensor(rw->ctx, tensor, values_type, values, capacity))
    return onnx_tensor_count(tensor);
  onnx_clear(rw->ctx);
  return -1;
}

/* Whether a value is a constant of one element, and equal to `wanted`. */
static int is_scalar(onnx_rewriter *rw, const onnx_value *value, double wanted) {
  double number;
  return onnx_read_constant(rw, value, ONNX_DOUBLE, &number, 1) == 1 && number == wanted;
}

/* From opset 7 to 11 the runtime decides, and a model is run for inference. */
static int may_train(onnx_rewriter *rw, const onnx_step *dropout) {
  if (dropout->opset < 7) return !onnx_get_int(dropout->node, "is_test", 0);
  return onnx_input(dropout, 2)->name.size && !is_scalar(rw, onnx_input(dropout, 2), 0);
}

int onnx_may_vary(onnx_rewriter *rw, const onnx_step *step) {
  return !step->opset || CONST_STEP(step)->bodies ||
         (onnx_step_is(step, "Dropout") && may_train(rw, step)) ||
         onnx_step_is(
             step,
             "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Multinomial Bernoulli");
}

/* ---- Types and ranks that follow at a glance ---- */

enum {
  NO_RULE,
  SAME_SHAPE,
  CAST_SHAPE,
  SAME_RANK,
  HIGHEST_RANK,
  MATRIX,
  RESHAPED,
  AXES_CHANGE,
  SAME_TYPE,
  SHAPE_OF
};

static uint32_t shape_rule_for(onnx_string op_type) {
  static const char *const operators[] = {
      "Identity Relu LeakyRelu Elu Selu Sigmoid HardSigmoid HardSwish Tanh Gelu Erf Exp Log Sqrt "
      "Abs "
      "Neg Sign Ceil Floor Round Clip Softmax LogSoftmax Softplus Dropout BatchNormalization "
      "InstanceNormalization LayerNormalization",
      "Cast",
      "Transpose Conv ConvTranspose MaxPool AveragePool GlobalAveragePool GlobalMaxPool Pad Slice "
      "Concat Split",
      "Add Sub Mul Div MatMul",
      "Gemm Flatten",
      "Reshape",
      "Squeeze Unsqueeze",
      "Gather Expand Tile Pow ReduceMean ReduceSum ReduceMax ReduceMin",
      "Shape"};
  for (uint32_t rule = SAME_SHAPE; rule <= SHAPE_OF; rule++)
    if (is_among(op_type, operators[rule - 1])) return rule;
  return NO_RULE;
}

static int32_t length_of(const onnx_step *step, const char *attribute) {
  const onnx_ints *list = onnx_get_ints(step->node, attribute);
  int64_t length = list                             ? list->count
                   : onnx_input(step, 1)->rank == 1 ? onnx_dim(onnx_input(step, 1), 0)
                                                    : -1;
  return length > MAX_AXES ? -1 : (int32_t)length;
}

/* Fills in what is not declared, for the first output. */
static void infer_simply(onnx_rewriter *rw, onnx_step *step) {
  onnx_value *out = onnx_output(step, 0);
  const onnx_value *x = onnx_input(step, 0), *y = onnx_input(step, 1);
  uint32_t rule = STEP(step)->plan->shape_rule;
  int32_t type = x->elem_type, rank = -1;
  (void)rw;
  if (!rule || !out->name.size) return;
  switch (rule) {
  case CAST_SHAPE: type = (int32_t)onnx_get_int(step->node, "to", 0); /* fall through */
  case SAME_SHAPE:
    if (out->rank < 0) out->dims = x->dims;
    rank = x->rank;
    break;
  case SAME_RANK:
    rank = onnx_get_ints(step->node, "perm") ? length_of(step, "perm") : x->rank;
    if (rank < 0 && onnx_step_is(step, "Conv ConvTranspose")) rank = y->rank;
    break;
  case HIGHEST_RANK:
    if (!type) type = y->elem_type;
    if ((x->rank < y->rank ? x->rank : y->rank) >= (onnx_step_is(step, "MatMul") ? 2 : 0))
      rank = x->rank > y->rank ? x->rank : y->rank;
    break;
  case MATRIX: rank = 2; break;
  case RESHAPED: rank = length_of(step, "shape"); break;
  case AXES_CHANGE:
    if (x->rank >= 0 && length_of(step, "axes") > 0)
      rank = x->rank + (onnx_step_is(step, "Squeeze") ? -1 : 1) * length_of(step, "axes");
    break;
  case SHAPE_OF: type = ONNX_INT64, rank = 1; break;
  default: break;
  }
  if (type) out->elem_type = type;
  if (out->rank < 0 && rank >= 0) out->rank = rank;
}

/* ---- Edits ---- */

static size_t format_name(char *text, size_t capacity, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t size = onnx_vformat(text, capacity, format, args);
  va_end(args);
  return size;
}

onnx_string onnx_fresh_name(onnx_rewriter *rw, onnx_string hint) {
  optimizer *o = OPTIMIZER(rw);
  size_t stem = hint.size; /* without an earlier number, so that names do not grow */
  while (stem && hint.data[stem - 1] >= '0' && hint.data[stem - 1] <= '9') stem--;
  stem = stem >= 2 && !memcmp(hint.data + stem - 2, "__", 2) ? stem - 2 : hint.size;
  char *text = (char *)onnx_alloc(rw->ctx, hint.size + 14, 1);
  onnx_string name = bytes_at(text, text ? hint.size : 0);
  if (name.size) memcpy(text, hint.data, hint.size);
  while (text &&
         (!name.size || onnx_map_get(&o->root->names, name) || onnx_map_get(&o->taken, name)))
    name.size = stem + format_name(text + stem, 14, "__%zu", ++o->fresh_count);
  take_name(o, name);
  return name;
}

/* Room for `count` more initializers; and in IR 3, which lists them as inputs, a declaration. */
static onnx_value_info *prepare_initializer(optimizer *o, onnx_graph *graph,
                                            const onnx_tensor *tensor, size_t count) {
  onnx_reserve(o->is.ctx, &graph->initializer, count, sizeof(onnx_tensor *));
  if (o->model->ir_version >= 4) return NULL;
  onnx_reserve(o->is.ctx, &graph->input, count, sizeof(onnx_value_info *));
  return onnx_make_tensor_value_info(o->is.ctx, NULL, tensor->data_type, tensor->dims.data,
                                     tensor->dims.count);
}

static void make_initializer(value_entry *value, onnx_tensor *tensor, onnx_value_info *input) {
  onnx_graph *graph = value->scope->graph;
  tensor->name = value->is.name;
  graph->initializer.data[graph->initializer.count++] = tensor;
  list_initializer(value, tensor);
  set_constant(value, tensor);
  if (!input) return;
  input->name = value->is.name;
  graph->input.data[graph->input.count++] = input;
  value->is_input = 1;
}

onnx_string onnx_add_constant(onnx_rewriter *rw, const onnx_step *step, onnx_tensor *tensor,
                              onnx_string hint) {
  optimizer *o = OPTIMIZER(rw);
  scope_entry *scope = o->model->ir_version < 4 ? o->root : CONST_STEP(step)->scope;
  if (!tensor) onnx_fail(rw->ctx, ONNX_ERROR_ARGUMENT, "the constant to add is null");
  onnx_value_info *input = tensor ? prepare_initializer(o, scope->graph, tensor, 1) : NULL;
  value_entry *value = tensor ? define(o, scope, onnx_fresh_name(rw, hint)) : NULL;
  if (!value) return onnx_text(NULL);
  make_initializer(value, tensor, input);
  suspect(o, value);
  return value->is.name;
}

onnx_step *onnx_insert_node(onnx_rewriter *rw, onnx_step *step, onnx_node *node) {
  optimizer *o = OPTIMIZER(rw);
  onnx_graph *graph = STEP(step)->scope->graph;
  onnx_add_node(rw->ctx, graph, node); /* holds a place; write_back sets the order */
  step_entry *added =
      onnx_failed(rw->ctx) ? NULL : index_node(o, STEP(step)->scope, node, STEP(step));
  if (!added) return NULL;
  find_ambiguous(added);
  for (size_t i = 0; i < added->output_count; i++)
    if (added->outputs[i]) suspect(o, added->outputs[i]);
  added->is.position = step->position;
  added->sweep = o->sweep;
  revisit(o, added);
  return &added->is;
}

onnx_node *onnx_draft(onnx_rewriter *rw, const onnx_step *step) {
  onnx_node *draft = &OPTIMIZER(rw)->draft;
  OPTIMIZER(rw)->drafted = CONST_STEP(step);
  *draft = *step->node;
  draft->input.capacity = draft->attribute.capacity = 0; /* so that reserving copies the lists */
  if (draft->input.count) onnx_reserve(rw->ctx, &draft->input, 0, sizeof(onnx_string));
  if (draft->attribute.count) onnx_reserve(rw->ctx, &draft->attribute, 0, sizeof(onnx_attribute));
  return onnx_failed(rw->ctx) ? NULL : draft;
}

static void remove_step(optimizer *o, step_entry *step);

static void release_inputs(optimizer *o, step_entry *step) {
  for (size_t i = 0; i < step->input_count; i++) unlink_use(o, &step->inputs[i]);
  for (const scope_entry *body = step->bodies; body; body = body->sibling) {
    for (size_t i = 0; i < body->graph->output.count; i++) unlink_use(o, &body->outputs[i]);
    for (step_entry *inner = body->first; inner; inner = inner->next) remove_step(o, inner);
  }
  step->bodies = NULL;
}

static void remove_step(optimizer *o, step_entry *step) {
  if (!step->is.revision) return;
  step->is.revision = 0;
  release_inputs(o, step);
  for (size_t i = 0; i < step->output_count; i++)
    if (step->outputs[i]) step->outputs[i]->removed = 1;
}

static void revisit_readers(optimizer *o, const value_entry *value) {
  for (const use_entry *use = value ? value->readers : NULL; use; use = use->next)
    revisit(o, use->step);
}

int onnx_commit(onnx_rewriter *rw, onnx_step *public_step, const onnx_node *node) {
  optimizer *o = OPTIMIZER(rw);
  step_entry *step = STEP(public_step);
  if (!node || onnx_failed(rw->ctx)) return 0;
  int32_t opset = opset_for(o, node);
  const operator_plan *plan = plan_for(o, node, opset);
  use_entry *inputs = resolve_inputs(o, step, node);
  if (!inputs) return 0;
  for (size_t i = 0; i < node->input.count; i++) /* the name may have meant another value */
    if (inputs[i].value && inputs[i].value->ambiguous &&
        (node != &o->draft || o->drafted != step ||
         &inputs[i].value->is != onnx_input(public_step, i)))
      return 0;

  onnx_node changed = *node;
  changed.output = step->is.node->output;
  changed.name = step->is.node->name;
  *step->is.node = changed;
  release_inputs(o, step);
  step->inputs = inputs;
  step->input_count = node->input.count;
  for (size_t i = 0; i < step->input_count; i++) link_use(o, &inputs[i], inputs[i].value);
  step->plan = plan;
  step->is.opset = opset;
  step->is.revision++;
  o->committed = node == &o->draft ? step : NULL;
  note_constant(o, step);
  revisit(o, step);
  for (size_t i = 0; i < step->output_count; i++) revisit_readers(o, step->outputs[i]);
  return 1;
}

static int is_unread(const step_entry *step) {
  return !onnx_output(&step->is, 0)->reader_count && has_one_result(&step->is);
}

static int is_garbage(const value_entry *value) {
  if (value->is.reader_count || value->removed) return 0;
  return value->is.producer ? is_unread(STEP(value->is.producer))
                            : value->initializer && value->is.constant;
}

int onnx_discard(onnx_rewriter *rw, onnx_value *value) {
  if (!value->name.size || onnx_failed(rw->ctx) || !is_garbage(VALUE(value))) return 0;
  suspect(OPTIMIZER(rw), VALUE(value));
  return 1;
}

static void collect_garbage(optimizer *o) {
  for (value_entry *value; (value = o->suspects) != NULL;) {
    o->suspects = value->next_suspect;
    value->suspect = 0;
    if (!is_garbage(value)) continue;
    if (value->is.producer) remove_step(o, STEP(value->is.producer));
    value->removed = 1;
  }
  if (o->committed &&
      !o->drafted->is.revision) /* a fused node is named after the one that it was */
    o->committed->is.node->name = o->drafted->is.node->name;
  o->committed = NULL;
}

static void spell_use(const use_entry *use) {
  if (use->step) use->step->is.node->input.data[use - use->step->inputs] = use->value->is.name;
}

static void rename_result(optimizer *o, value_entry *value, onnx_string name) {
  step_entry *step = STEP(value->is.producer);
  for (size_t i = 0; i < step->output_count; i++)
    if (step->outputs[i] == value) step->is.node->output.data[i] = name;
  value->is.name = name;
  *onnx_map_put(o->is.ctx, &value->scope->names, name) = value;
  for (const use_entry *use = value->readers; use; use = use->next) spell_use(use);
}

/* Has a node's result of the same graph, `by` or an Identity of it, take over an output's name. */
static value_entry *hand_over_name(optimizer *o, value_entry *value, value_entry *by) {
  onnx_context *ctx = o->is.ctx;
  onnx_step *step = value->is.producer;
  if (!step || value->ambiguous) return NULL;
  if (!by->is.producer || by->scope != value->scope || by->is_output || by->pinned) {
    int may_copy = value->is.elem_type ? o->opset : step->opset >= 16; /* sequences came late */
    if (!may_copy || onnx_step_is(step, "Identity")) return NULL;
    onnx_node *copy = onnx_make_node(ctx, "Identity", ONNX_NONE, ONNX_NAMES(""));
    onnx_set_input(ctx, copy, 0, by->is.name);
    if (copy) copy->output.data[0] = onnx_fresh_name(&o->is, value->is.name);
    by = VALUE(onnx_output(onnx_insert_node(&o->is, step, copy), 0));
  }
  if (!onnx_map_reserve(ctx, &value->scope->names, 1)) return NULL;
  onnx_string name = value->is.name;
  rename_result(o, value, by->is.name);
  rename_result(o, by, name);
  by->is_output = 1;
  value->is_output = 0;
  by->is.info = value->is.info;
  if (by->is.info && o->infer == infer_simply) declare(o, by, by->is.info);
  return by;
}

int onnx_replace(onnx_rewriter *rw, onnx_value *public_value, onnx_value *public_by) {
  optimizer *o = OPTIMIZER(rw);
  if (!public_by || !public_value->name.size || !public_by->name.size || onnx_failed(rw->ctx))
    return 0;
  value_entry *value = VALUE(public_value), *by = VALUE(public_by);
  if (!value->is.reader_count) return onnx_discard(rw, public_value);
  if (value == by || value->pinned || by->ambiguous || by->removed) return 0;
  if (value->is_output && (by = hand_over_name(o, value, by)) == NULL) return 0;
  for (use_entry *use; (use = value->readers) != NULL;) {
    unlink_use(o, use);
    link_use(o, use, by);
    spell_use(use);
    if (use->step) use->step->is.revision++;
    revisit(o, use->step);
  }
  return 1;
}

/* For a value that must stay a node's output. Before opset 9 a Constant holds only floats. */
static int fold_to_node(onnx_rewriter *rw, onnx_step *step, onnx_tensor *tensor) {
  int is_float = tensor->data_type == ONNX_FLOAT || tensor->data_type == ONNX_DOUBLE;
  if (step->node->output.count != 1 || onnx_step_is(step, "Constant") ||
      OPTIMIZER(rw)->opset < (is_float ? 1 : 9))
    return 0;
  onnx_node *constant = onnx_make_node(rw->ctx, "Constant", ONNX_NONE, ONNX_NONE);
  onnx_set_tensor(rw->ctx, constant, "value", tensor);
  return onnx_commit(rw, step, constant);
}

int onnx_fold(onnx_rewriter *rw, onnx_step *public_step, onnx_tensor *const *tensors) {
  optimizer *o = OPTIMIZER(rw);
  step_entry *step = STEP(public_step);
  size_t count = step->output_count;
  for (size_t i = 0; i < count; i++) {
    const value_entry *value = step->outputs[i];
    if (!value || !value->is.reader_count) continue;
    if (!tensors[i]) return 0;
    if (value->is_output || value->pinned || value->ambiguous ||
        (o->model->ir_version < 4 && step->scope->outer))
      return fold_to_node(rw, public_step, tensors[i]);
  }
  onnx_tensor *copies = (onnx_tensor *)onnx_alloc(rw->ctx, count, sizeof *copies);
  onnx_value_info **inputs = NEW(o, onnx_value_info *, count);
  for (size_t i = 0; inputs && i < count; i++)
    if (onnx_output(public_step, i)->reader_count)
      inputs[i] = prepare_initializer(o, step->scope->graph, tensors[i], count);
  if (!copies || !inputs || onnx_failed(rw->ctx)) return 0;
  for (size_t i = 0; i < count; i++) {
    value_entry *value = step->outputs[i];
    if (!value || !value->is.reader_count) continue;
    copies[i] = *tensors[i];
    step->outputs[i] = NULL;
    value->is.producer = NULL;
    value->folded = 1;
    make_initializer(value, &copies[i], inputs[i]);
    revisit_readers(o, value);
  }
  remove_step(o, step);
  return 1;
}

/* ---- The driver ----
 * A sweep takes each step in order, and at once goes back to those that an edit has touched. So
 * few sweeps are needed; the last one only confirms that nothing is left. */

static int run_pass(optimizer *o, size_t index, step_entry *step, value_entry *value) {
  const onnx_pass *pass = o->passes[index].pass;
  if (onnx_failed(o->is.ctx)) return 0;
  o->is.state = o->states[index];
  int changed =
      step ? pass->rewrite_node(&o->is, &step->is) : pass->rewrite_initializer(&o->is, &value->is);
  o->states[index] = o->is.state;
  collect_garbage(o);
  o->passes[index].changes += changed != 0;
  o->changes += changed != 0;
  if (changed && (o->changes / 64 > o->size || o->sweep > 200))
    onnx_fail(o->is.ctx, ONNX_ERROR_LIMIT, "it keeps changing the graph");
  if (onnx_failed(o->is.ctx)) onnx_locate(o->is.ctx, "pass %s: ", pass->name);
  return changed;
}

static void examine_initializers(optimizer *o, scope_entry *scope) {
  for (value_entry *value; (value = *scope->unexamined) != NULL;
       scope->unexamined = &value->next_initializer)
    for (size_t i = 0; i < o->pass_count && !value->removed; i++)
      if (o->passes[i].pass->rewrite_initializer) run_pass(o, i, NULL, value);
}

static void examine_step(optimizer *o, step_entry *step) {
  if (!step->is.revision || onnx_failed(o->is.ctx)) return;
  o->infer(&o->is, &step->is);
  for (size_t i = 0; i < step->plan->count && step->is.revision; i++)
    if (run_pass(o, step->plan->passes[i], step, NULL)) break;
  examine_initializers(o, step->scope);
  examine_initializers(o, o->root);
}

static void sweep(optimizer *o, scope_entry *scope) {
  examine_initializers(o, scope);
  for (step_entry *step = scope->first; step && !onnx_failed(o->is.ctx); step = step->next) {
    if (!step->is.revision) { /* off the list now that no walk stands on it */
      *(step->previous ? &step->previous->next : &scope->first) = step->next;
      *(step->next ? &step->next->previous : &scope->last) = step->previous;
      continue;
    }
    step->is.position = ++o->position;
    step->sweep = o->sweep;
    examine_step(o, step);
    for (step_entry *waiting; (waiting = o->waiting) != NULL;) {
      o->waiting = waiting->next_waiting;
      waiting->waiting = 0;
      examine_step(o, waiting);
    }
    for (scope_entry *body = step->bodies; body && step->bodies; body = body->sibling)
      sweep(o, body);
  }
}

/* A local function may take the name of a standard operator. */
static void index_model(optimizer *o) {
  onnx_string rest = onnx_unknown(o->model), function;
  while (onnx_next_bytes(&rest, MODEL_FUNCTION, &function)) {
    onnx_string name = {NULL, 0}, domain = name, fields = function;
    while (onnx_next_bytes(&fields, 1, &name) || onnx_next_bytes(&function, 10, &domain)) continue;
    void **slot =
        onnx_is_default_domain(domain) ? onnx_map_put(o->is.ctx, &o->functions, name) : NULL;
    if (slot) *slot = o;
  }
  if ((o->root = index_graph(o, o->model->graph, NULL)) == NULL) return;
  pin_names(o, o->root, onnx_unknown(o->model), 0);
  for (const step_entry *step = o->taken.items.count ? o->root->first : NULL; step;
       step = step->next)
    find_ambiguous(step);
}

static void rewrite(const optimizer *setup, onnx_report *report) {
  onnx_context *ctx = setup->is.ctx;
  optimizer state = *setup, *o = &state;
  if (!o->model || !o->model->graph) onnx_fail(ctx, ONNX_ERROR_INVALID, "the model has no graph");
  if (!o->model || onnx_failed(ctx)) return;
  int64_t opset = onnx_get_opset(&o->model->opset_import, onnx_text(""));
  o->opset = opset > 0 && opset <= ONNX_NEWEST_OPSET ? (int32_t)opset : 0;
  if (!o->infer) o->infer = infer_simply;
  o->is.model = o->model;
  o->states = NEW(o, void *, o->pass_count);
  optimizer fresh = state;
  index_model(o);
  if (onnx_failed(ctx) == ONNX_ERROR_INVALID) { /* perhaps only out of order, as runtimes allow */
    onnx_clear(ctx);
    state = fresh;
    if (!onnx_sort_nodes(ctx, o->model->graph)) index_model(o);
  }
  if (onnx_failed(ctx) || !o->root) return;
  for (size_t before = (size_t)-1; before != o->changes && !onnx_failed(ctx);) {
    before = o->changes;
    o->sweep++;
    o->position = 0;
    sweep(o, o->root);
  }
  write_back(o->root);
  if (!report) return;
  report->changes = o->changes;
  for (const value_entry *value = o->root->initializers; value; value = value->next_initializer)
    report->overridable += value->is_input && !value->is.constant && value->is.reader_count;
}

/* The list of passes is the report's, if there is one. */
static void start(optimizer *o, onnx_context *ctx, onnx_model *model, size_t most,
                  onnx_report *report) {
  memset(o, 0, sizeof *o);
  o->is.ctx = ctx;
  o->model = model;
  o->passes =
      (onnx_pass_report *)(report ? onnx_alloc : onnx_scratch)(ctx, most, sizeof *o->passes);
  if (!report) return;
  memset(report, 0, sizeof *report);
  report->passes.data = o->passes;
}

int onnx_run_passes(onnx_context *ctx, onnx_model *model, const onnx_pass *const *passes,
                    size_t count, onnx_report *report) {
  size_t mark = onnx_begin(ctx);
  optimizer o;
  start(&o, ctx, model, count, report);
  for (; o.passes && o.pass_count < count; o.pass_count++)
    o.passes[o.pass_count].pass = passes[o.pass_count];
  if (report) report->passes.count = (uint32_t)o.pass_count;
  rewrite(&o, report);
  return onnx_end(ctx, mark);
}

/* ---- Choosing passes by name ---- */

#define LIST_PASS(name) onnx_pass_##name,
static const onnx_pass *(*const built_in[])(void) = {ONNX_PASSES(LIST_PASS)};
enum { BUILT_IN_COUNT = sizeof built_in / sizeof *built_in };

const onnx_pass *onnx_pass_at(size_t index) {
  return index < BUILT_IN_COUNT ? built_in[index]() : NULL;
}

static const onnx_pass *offered(const onnx_optimize_options *options, size_t index) {
  return index < BUILT_IN_COUNT ? built_in[index]() : options->extra[index - BUILT_IN_COUNT];
}

/* The edits that turn `typed` into `name`, where a letter left out costs a third. */
static unsigned distance(const char *typed, const char *name) {
  unsigned row[64];
  size_t length = strlen(name) < 63 ? strlen(name) : 63;
  for (unsigned k = 0; k <= length; k++) row[k] = k;
  for (; *typed; typed++) {
    unsigned diagonal = row[0];
    row[0] += 3;
    for (size_t k = 1; k <= length; k++) {
      unsigned best = diagonal + (*typed == name[k - 1] ? 0 : 3);
      diagonal = row[k];
      if (row[k] + 3 < best) best = row[k] + 3;
      row[k] = row[k - 1] + 1 < best ? row[k - 1] + 1 : best;
    }
  }
  return row[length];
}

static void choose(optimizer *o, const onnx_optimize_options *options, const char *const *names,
                   size_t count, int chosen) {
  for (size_t i = 0; i < count; i++) {
    size_t nearest = 0;
    for (size_t k = 1; k < BUILT_IN_COUNT + options->extra_count; k++)
      if (distance(names[i], offered(options, k)->name) <
          distance(names[i], offered(options, nearest)->name))
        nearest = k;
    const onnx_pass *pass = offered(options, nearest);
    if (strcmp(pass->name, names[i]) != 0)
      onnx_fail(o->is.ctx, ONNX_ERROR_ARGUMENT, "there is no pass '%.*s': did you mean %s?",
                ONNX_FORMAT(onnx_text(names[i])), pass->name);
    o->passes[nearest].pass = chosen ? pass : NULL;
  }
}

int onnx_optimize(onnx_context *ctx, onnx_model *model, const onnx_optimize_options *options,
                  onnx_report *report) {
  onnx_optimize_options defaults;
  optimizer o;
  memset(&defaults, 0, sizeof defaults);
  if (!options) options = &defaults;
  size_t mark = onnx_begin(ctx), most = BUILT_IN_COUNT + options->extra_count;
  start(&o, ctx, model, most, report);
  if (!o.passes) return onnx_end(ctx, mark);
  for (size_t i = 0; i < most && !options->names; i++)
    if (!offered(options, i)->opt_in) o.passes[i].pass = offered(options, i);
  choose(&o, options, options->names, options->names ? options->name_count : 0, 1);
  choose(&o, options, options->add, options->add_count, 1);
  choose(&o, options, options->skip, options->skip_count, 0);
  for (size_t i = 0; i < most; i++)
    if (o.passes[i].pass) o.passes[o.pass_count++] = o.passes[i];
  if (report) report->passes.count = (uint32_t)o.pass_count;
  o.is.user = options->user;
  o.infer = options->infer;
  rewrite(&o, report);
  return onnx_end(ctx, mark);
}

/* ---- The passes ---- */

/* Each makes the pass of the function with that name. Its text is its own, and links with it. */
#define DEFINE_PASS(name, op_types, on_node, on_initializer, opt_in, description)                  \
  const onnx_pass *onnx_pass_##name(void) {                                                        \
    static const char title[] = #name, text[] = description, operators[] = op_types;               \
    static const onnx_pass pass = {                                                                \
        title, text, sizeof operators > 1 ? operators : NULL, on_node, on_initializer, opt_in};    \
    return &pass;                                                                                  \
  }
#define NODE_PASS(name, op_types, description)                                                     \
  static int name(onnx_rewriter *rw, onnx_step *step);                                             \
  DEFINE_PASS(name, op_types, name, NULL, 0, description)                                          \
  static int name(onnx_rewriter *rw, onnx_step *step)

/* The step's result is its input. */
static int bypass(onnx_rewriter *rw, onnx_step *step, size_t input) {
  return has_one_result(step) && onnx_replace(rw, onnx_output(step, 0), onnx_input(step, input));
}

/* Dropout(x, ratio = 0) -> x */
NODE_PASS(eliminate_nop_dropout, "Dropout", "Remove a Dropout whose ratio is 0") {
  int keeps_all = step->opset < 12 ? onnx_get_float(step->node, "ratio", 0.5F) == 0
                                   : is_scalar(rw, onnx_input(step, 1), 0);
  return keeps_all && bypass(rw, step, 0);
}

/* Gemm(Transpose(A), B) -> Gemm(A, B, transA ^= 1), and so for B */
NODE_PASS(fuse_transpose_into_gemm, "Gemm",
          "Turn a Transpose before a Gemm into transA or transB") {
  for (size_t i = 0; i < 2; i++) {
    const onnx_step *transpose = onnx_producer(onnx_input(step, i), "Transpose");
    const onnx_ints *perm = transpose ? onnx_get_ints(transpose->node, "perm") : NULL;
    const char *flag = i ? "transB" : "transA";
    if (!transpose || (perm && (perm->count != 2 || perm->data[0] != 1 || perm->data[1] != 0)))
      continue;
    onnx_node *gemm = onnx_draft(rw, step);
    onnx_set_input(rw->ctx, gemm, i, onnx_input(transpose, 0)->name);
    onnx_set_int(rw->ctx, gemm, flag, !onnx_get_int(step->node, flag, 0));
    if (onnx_commit(rw, step, gemm)) return 1;
  }
  return 0;
}
