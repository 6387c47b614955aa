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
  /* These mend a graph before it is indexed. onnx_run_passes has neither, to stay small. */
  void *(*copy)(onnx_context *, int, const void *);
  int (*sort)(onnx_context *, onnx_graph *);
  onnx_pass_report *passes;
  void **states;
  size_t pass_count, changes, size, fresh_count; /* size counts steps and values ever indexed */
  size_t external_count, external_kib;
  onnx_map plans, graphs, functions;
  onnx_map taken;        /* the names in use that the main graph does not define */
  value_entry *suspects; /* may have lost their last reader */
  step_entry *waiting, *last_waiting;
  const step_entry *drafted; /* the source of the latest draft, and the step that it became */
  step_entry *committed;
  onnx_node draft;
  int32_t opset;
  uint32_t sweep, position;
  int has_ties; /* inserted steps share a position with the one that they precede */
} optimizer;

/* The public structs open the private ones. */
#define OPTIMIZER(rw) ((optimizer *)(void *)(rw))
#define STEP(step) ((step_entry *)(void *)(step))
#define VALUE(value) ((value_entry *)(void *)(value))
#define CONST_STEP(step) ((const step_entry *)(const void *)(step))
#define CONST_VALUE(value) ((const value_entry *)(const void *)(value))
#define NEW(o, T, count) ((T *)onnx_scratch((o)->is.ctx, count, sizeof(T)))

enum { MODEL_FUNCTION = 25 }; /* the field whose names are in a scope of their own */
enum { MAX_COPIED = 65536 };  /* the most elements of a shared weight that a fusion copies */
/* Of a model with more external weights than the first, only as many as the second are copied. */
enum { HUGE_KIB = 1 << 20, HUGE_COPIED = 32 << 20 };
enum { MAX_AXES = 16 }; /* passes leave tensors of a higher rank alone */

/* Stands for what is left out. Nothing writes to it. */
static const onnx_value no_value = {{"", 0}, NULL, NULL, NULL, NULL, 0, 0, -1, NULL, NULL};

static onnx_string bytes_at(const void *data, size_t size) {
  onnx_string bytes = {(const char *)data, size};
  return bytes;
}

static int is_among(onnx_string word, const char *words) {
  if (!word.size || !*word.data) return 0;
  for (const char *at = words; (at = strchr(at, *word.data)) != NULL; at++) {
    size_t size = 1;
    while (size < word.size && at[size] > ' ' && at[size] == word.data[size]) size++;
    if (size == word.size && (at == words || at[-1] == ' ') && (uint8_t)at[size] <= ' ') return 1;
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

static void count_external(optimizer *o, const onnx_tensor *tensor) {
  if (!tensor || !tensor->external_bytes.size) return;
  o->external_count++;
  if (o->external_kib <= HUGE_KIB) o->external_kib += tensor->external_bytes.size >> 10;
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

/* Floats or int64s as a tensor. Unlike onnx_make_tensor it links no conversions. */
static onnx_tensor *tensor_of_numbers(onnx_context *ctx, int32_t type, const int64_t *count,
                                      size_t rank, const char *values) {
  const uint16_t one = 1;
  size_t width = type == ONNX_INT64 ? 8 : 4, size = (size_t)*count * width,
         flip = *(const char *)&one ? 0 : width - 1;
  char *bytes = (char *)onnx_alloc(ctx, size, 1);
  for (size_t i = 0; bytes && i < size; i++) bytes[i] = values[i ^ flip];
  return onnx_borrow_tensor(ctx, NULL, type, count, rank, bytes, size);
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
    return tensor_of_numbers(ctx, data_type, &count, (size_t)is_list, (const char *)values);
  onnx_tensor *tensor = tensor_of_numbers(ctx, ONNX_INT64, &none, 1, NULL);
  if (!tensor || !onnx_reserve(ctx, &tensor->string_data, (size_t)count + 1, sizeof(onnx_string)))
    return NULL;
  if (count) memcpy(tensor->string_data.data, values, (size_t)count * sizeof(onnx_string));
  tensor->string_data.count = (uint32_t)(tensor->dims.data[0] = count);
  tensor->dims.count = (uint32_t)is_list;
  tensor->data_type = ONNX_STRING;
  tensor->raw_data = onnx_text(NULL);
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
              "%.*s node '%.*s' reads '%.*s', which nothing before it defines",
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
  count_external(o, step->outputs[0]->is.constant);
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
      if (!o->copy)
        onnx_fail(o->is.ctx, ONNX_ERROR_ARGUMENT, "one graph stands in two places: copy it");
      onnx_graph *copy = o->copy ? (onnx_graph *)o->copy(o->is.ctx, ONNX_GRAPH(graphs[i])) : NULL;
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
  step->is.position = ++o->position;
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
    count_external(o, tensor);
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

/* Whether a ratio or a flag is a constant zero. Its bytes tell, so no conversions are linked. */
static int is_zero(const onnx_value *value) {
  const onnx_tensor *t = value->constant;
  size_t size = 0;
  if (!t || onnx_tensor_count(t) != 1) return 0;
  const onnx_string *stores[] = {&t->raw_data, &t->external_bytes, &t->float_data, &t->double_data,
                                 &t->int32_data};
  for (size_t i = 0; i < sizeof stores / sizeof *stores; size += stores[i++]->size)
    for (size_t k = 0; k < stores[i]->size; k++)
      if (stores[i]->data[k]) return 0;
  return size != 0;
}

/* From opset 7 to 11 the runtime decides, and a model is run for inference. */
static int may_train(const onnx_step *dropout) {
  if (dropout->opset < 7) return !onnx_get_int(dropout->node, "is_test", 0);
  return onnx_input(dropout, 2)->name.size && !is_zero(onnx_input(dropout, 2));
}

int onnx_may_vary(onnx_rewriter *rw, const onnx_step *step) {
  (void)rw;
  return !step->opset || CONST_STEP(step)->bodies ||
         (onnx_step_is(step, "Dropout") && may_train(step)) ||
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
  static const char keep_shape[] =
      "Identity Relu LeakyRelu Elu Selu Sigmoid HardSigmoid HardSwish Tanh Gelu Erf Exp Log Sqrt "
      "Abs Neg Sign Ceil Floor Round Clip Softmax LogSoftmax Softplus Dropout BatchNormalization "
      "InstanceNormalization LayerNormalization";
  static const char keep_rank[] = "Transpose Conv ConvTranspose MaxPool AveragePool Pad Slice "
                                  "GlobalAveragePool GlobalMaxPool Concat Split";
  static const char *const operators[] = {
      keep_shape,
      "Cast",
      keep_rank,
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
      !node || onnx_failed(rw->ctx) ? NULL : index_node(o, STEP(step)->scope, node, STEP(step));
  if (!added) return NULL;
  find_ambiguous(added);
  for (size_t i = 0; i < added->output_count; i++)
    if (added->outputs[i]) suspect(o, added->outputs[i]);
  added->is.position = step->position;
  o->has_ties = 1;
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
    /* Runtimes put even a Constant node in scope for an earlier subgraph that has its name. */
    if (!tensors[i] || value->ambiguous) return 0;
    if (value->is_output || value->pinned || (o->model->ir_version < 4 && step->scope->outer))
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
  for (const scope_entry *body = step->bodies; body; body = body->sibling)
    write_back(body); /* for passes to read */
  o->infer(&o->is, &step->is);
  for (size_t i = 0; i < step->plan->count && step->is.revision; i++)
    if (run_pass(o, step->plan->passes[i], step, NULL)) break;
  examine_initializers(o, step->scope);
  examine_initializers(o, o->root);
}

static void renumber(optimizer *o, const scope_entry *scope) {
  for (step_entry *step = scope->first; step; step = step->next) {
    step->is.position = ++o->position;
    for (const scope_entry *body = step->bodies; body; body = body->sibling) renumber(o, body);
  }
}

static void sweep(optimizer *o, scope_entry *scope) {
  examine_initializers(o, scope);
  for (step_entry *step = scope->first; step && !onnx_failed(o->is.ctx); step = step->next) {
    if (!step->is.revision) { /* off the list now that no walk stands on it */
      *(step->previous ? &step->previous->next : &scope->first) = step->next;
      *(step->next ? &step->next->previous : &scope->last) = step->previous;
      continue;
    }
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
  if (!o->model || !o->model->graph || !o->passes || onnx_failed(ctx)) return;
  int64_t opset = onnx_get_opset(&o->model->opset_import, onnx_text(""));
  o->opset = opset > 0 && opset <= ONNX_NEWEST_OPSET ? (int32_t)opset : 0;
  if (!o->infer) o->infer = infer_simply;
  o->is.model = o->model;
  o->states = NEW(o, void *, o->pass_count);
  optimizer fresh = state;
  index_model(o);
  if (onnx_failed(ctx) == ONNX_ERROR_INVALID &&
      o->sort) { /* perhaps only out of order, as runtimes allow */
    onnx_clear(ctx);
    state = fresh;
    if (!o->sort(ctx, o->model->graph)) index_model(o);
  }
  if (onnx_failed(ctx) || !o->root) return;
  o->is.max_external = o->external_kib > HUGE_KIB ? HUGE_COPIED / o->external_count : (size_t)-1;
  for (size_t before = (size_t)-1; before != o->changes && !onnx_failed(ctx);) {
    before = o->changes;
    o->sweep++;
    if (o->has_ties) o->position = 0, renumber(o, o->root);
    o->has_ties = 0;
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
  if (!strncmp(typed, name, strlen(typed))) return name[strlen(typed)] != 0; /* it begins so */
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
  o.is.infer_state = options->infer_state;
  o.infer = options->infer;
  o.copy = onnx_copy;
  o.sort = onnx_sort_nodes;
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
#define INITIALIZER_PASS(name, opt_in, description)                                                \
  static int name(onnx_rewriter *rw, onnx_value *value);                                           \
  DEFINE_PASS(name, "", NULL, name, opt_in, description)                                           \
  static int name(onnx_rewriter *rw, onnx_value *value)

/* The step's result is its input. */
static int bypass(onnx_rewriter *rw, onnx_step *step, size_t input) {
  return has_one_result(step) && onnx_replace(rw, onnx_output(step, 0), onnx_input(step, input));
}

/* A draft of `step` that reads what `before` reads. */
static onnx_node *draft_past(onnx_rewriter *rw, const onnx_step *step, const onnx_step *before) {
  onnx_node *draft = onnx_draft(rw, step);
  onnx_set_input(rw->ctx, draft, 0, onnx_input(before, 0)->name);
  return draft;
}

/* The running pass's table, made at first use. */
static onnx_map *table_of(onnx_rewriter *rw) {
  if (!rw->state) rw->state = onnx_scratch(rw->ctx, 1, sizeof(onnx_map));
  return (onnx_map *)rw->state;
}

/* The place for a key that is not kept by the caller; or null. */
static void **remember(onnx_rewriter *rw, onnx_string key) {
  onnx_map *table = table_of(rw);
  size_t known = table ? table->items.count : 0;
  if (!table || !onnx_map_reserve(rw->ctx, table, 1)) return NULL;
  void **slot = onnx_map_put(rw->ctx, table, key);
  if (known == table->items.count) return slot;
  void *copy = onnx_scratch(rw->ctx, key.size, 1);
  if (!copy) return NULL;
  table->items.data[known].key.data = (const char *)memcpy(copy, key.data, key.size);
  return slot;
}

/* A short list of integers. `count` is negative if it is not there, or not known. */
typedef struct {
  int64_t count, at[2 * MAX_AXES];
} small_list;

enum { UNKNOWN_LIST = -1, ABSENT_LIST = -2 };

/* Many attributes became the second input at some opset. */
static void get_list(onnx_rewriter *rw, const onnx_step *step, const char *name,
                     int32_t input_since, small_list *list) {
  const onnx_ints *ints = onnx_get_ints(step->node, name);
  if (step->opset >= input_since && onnx_input(step, 1)->name.size) {
    list->count = onnx_read_constant(rw, onnx_input(step, 1), ONNX_INT64, list->at, 2 * MAX_AXES);
  } else if (!onnx_find_attribute(step->node, name)) {
    list->count = ABSENT_LIST;
  } else {
    list->count = ints && step->opset < input_since && ints->count <= 2 * MAX_AXES
                      ? (int64_t)ints->count
                      : (int64_t)UNKNOWN_LIST;
    if (list->count > 0) memcpy(list->at, ints->data, ints->count * sizeof *list->at);
  }
}

static int is_float_type(int32_t type) {
  return type == ONNX_FLOAT || type == ONNX_DOUBLE || type == ONNX_FLOAT16;
}

/* Whether two axes are surely one. */
static int same_axis(int64_t a, int64_t b, int32_t rank) {
  return a == b || (rank > 0 && (a < 0 ? a + rank : a) == (b < 0 ? b + rank : b));
}

/* Whether broadcasting `value` against these sizes surely leaves its shape as it is. */
static int covers(const onnx_value *value, const int64_t *dims, int64_t rank) {
  if (rank < 0 || (rank && rank > value->rank)) return 0;
  for (int64_t i = 0; i < rank; i++)
    if (!dims || dims[i] < 0 || (dims[i] != 1 && dims[i] != onnx_dim(value, i - rank))) return 0;
  return 1;
}

/* ---- Passes: what is dead, constant or doubled ---- */

NODE_PASS(nop, "Identity", "Change nothing") { return (void)rw, (void)step, 0; }

/* initializer w, input w -> initializer w */
INITIALIZER_PASS(freeze_initializers, 1,
                 "Make constants of the initializers that are also inputs") {
  value_entry *entry = VALUE(value);
  if (!entry->is_input || entry->pinned || entry->scope->outer || rw->model->ir_version < 4)
    return 0;
  entry->is_input = 0;
  set_constant(entry, entry->initializer);
  return 1;
}

NODE_PASS(eliminate_deadend, "", "Remove nodes that no output depends on") {
  for (size_t i = 0; i < step->node->output.count; i++)
    if (onnx_output(step, i)->name.size) return onnx_discard(rw, onnx_output(step, i));
  return 0;
}

INITIALIZER_PASS(eliminate_unused_initializer, 0, "Remove constants that nothing reads") {
  return onnx_discard(rw, value);
}

NODE_PASS(extract_constant_to_initializer, "Constant", "Turn Constant nodes into initializers") {
  if (step->node->output.count != 1 || !onnx_output(step, 0)->constant) return 0;
  onnx_tensor *tensor = tensor_of_constant(rw->ctx, step->node);
  return tensor && onnx_fold(rw, step, &tensor);
}

/* A numeric constant as raw_data would have it; or nothing. */
static onnx_string raw_form(onnx_rewriter *rw, const onnx_value *value) {
  const onnx_tensor *tensor = value->constant;
  int64_t count = tensor && onnx_data_type_bits(tensor->data_type)
                      ? onnx_read_constant(rw, value, 0, NULL, (size_t)-1)
                      : -1;
  if (count <= 0) return bytes_at(count ? NULL : "", 0);
  if (tensor->data_location) return tensor->external_bytes;
  if (tensor->raw_data.size) return tensor->raw_data;
  if (onnx_view_tensor(tensor) ||
      (tensor->float_data.size && tensor->data_type == ONNX_FLOAT && !tensor->double_data.size))
    return tensor->data_type == ONNX_FLOAT || tensor->data_type == ONNX_COMPLEX64
               ? tensor->float_data
               : tensor->double_data;
  void *values = onnx_scratch(rw->ctx, (size_t)count,
                              ((size_t)onnx_data_type_bits(tensor->data_type) + 7) / 8);
  onnx_read_constant(rw, value, tensor->data_type, values, (size_t)count);
  onnx_toggle_scratch(rw->ctx);
  tensor = onnx_make_tensor(rw->ctx, NULL, tensor->data_type, &count, 1, tensor->data_type, values,
                            (size_t)count);
  onnx_toggle_scratch(rw->ctx);
  return tensor ? tensor->raw_data : onnx_text(NULL);
}

/* Constants of one graph, type and shape that begin alike. Only they are read to the end. */
typedef struct {
  onnx_value *first;
  onnx_map by_content;
} look_alikes;

INITIALIZER_PASS(eliminate_duplicate_initializer, 0,
                 "Merge constants of equal type, shape and bytes") {
  onnx_string raw =
      value->rank <= MAX_AXES && value->reader_count ? raw_form(rw, value) : onnx_text(NULL);
  int64_t key[2 + MAX_AXES + 8] = {(int64_t)(intptr_t)value->graph,
                                   (int64_t)value->elem_type * 256 + value->rank};
  size_t sample = raw.size < 64 ? raw.size : 64;
  if (!raw.data) return 0;
  if (value->rank) memcpy(key + 2, value->dims, (size_t)value->rank * 8);
  memcpy(key + 2 + value->rank, raw.data, sample);
  void **slot = remember(rw, bytes_at(key, (2 + (size_t)value->rank) * 8 + sample));
  if (slot && sample < raw.size) {
    look_alikes *alike =
        (look_alikes *)(*slot ? *slot : (*slot = onnx_scratch(rw->ctx, 1, sizeof *alike)));
    if (alike && !alike->first) alike->first = value;
    if (!alike || alike->first == value) return 0;
    if (!alike->by_content.items.count &&
        (slot = onnx_map_put(rw->ctx, &alike->by_content, raw_form(rw, alike->first))) != NULL)
      *slot = alike->first;
    slot = onnx_map_put(rw->ctx, &alike->by_content, raw);
  }
  if (slot && *slot && onnx_replace(rw, value, (onnx_value *)*slot)) return 1;
  if (slot) *slot = value;
  return 0;
}

typedef struct {
  onnx_step *step;
  uint32_t revision;
} sighting;

/* Copies a node's attributes in an order that does not depend on their own. */
static onnx_attribute *by_name(const onnx_node *node, onnx_attribute *sorted) {
  for (size_t i = 0, at; i < node->attribute.count; sorted[at] = node->attribute.data[i++]) {
    onnx_string name = node->attribute.data[i].name;
    for (at = i;
         at && (sorted[at - 1].name.size != name.size
                    ? sorted[at - 1].name.size > name.size
                    : name.size && memcmp(sorted[at - 1].name.data, name.data, name.size) > 0);
         at--)
      sorted[at] = sorted[at - 1];
  }
  return sorted;
}

/* All that decides a step's results, as bytes; in `buffer` if they fit. */
static onnx_string recipe_of(onnx_rewriter *rw, const onnx_step *step, char *buffer,
                             size_t capacity) {
  onnx_node bare;
  uint64_t encoded = 0;
  size_t inputs = step->node->input.count, outputs = step->node->output.count;
  memset(&bare, 0, sizeof bare);
  bare.op_type = step->node->op_type;
  bare.attribute = step->node->attribute;
  onnx_attribute sorted[8];
  if (bare.attribute.count <= sizeof sorted / sizeof *sorted)
    bare.attribute.data = by_name(step->node, sorted);
  while (inputs && !onnx_input(step, inputs - 1)->name.size) inputs--;
  size_t swap = inputs == 2 && step->opset >= 7 && onnx_step_is(step, "Add Mul And Or Xor Equal") &&
                (uintptr_t)onnx_input(step, 0) > (uintptr_t)onnx_input(step, 1);
  onnx_encoded_size(rw->ctx, ONNX_NODE(&bare), &encoded);
  size_t size = (size_t)encoded, total = size + 1 + outputs + (inputs + 1) * sizeof(void *);
  char *text = total <= capacity ? buffer : (char *)onnx_scratch(rw->ctx, total, 1);
  if (!text || onnx_encode_into(rw->ctx, ONNX_NODE(&bare), text, size, &size))
    return onnx_text(NULL);
  text[size++] = 0; /* no field starts so */
  for (size_t i = 0; i < outputs; i++)
    text[size++] = (char)(onnx_output(step, i)->name.size ? 1 : 2);
  for (size_t i = 0; i <= inputs; i++, size += sizeof(void *)) {
    const void *pointer = i < inputs ? (const void *)onnx_input(step, i ^ swap) : step->graph;
    memcpy(text + size, &pointer, sizeof pointer);
  }
  return bytes_at(text, size);
}

/* y = f(x), z = f(x) -> y = f(x), z = y */
NODE_PASS(eliminate_common_subexpression, "", "Compute equal nodes once") {
  char buffer[256];
  int changed = 0;
  for (size_t i = 0; i < step->node->input.count; i++)
    if (onnx_input(step, i)->reader_count == 1) return 0;
  if (!step->node->input.count || onnx_may_vary(rw, step) || onnx_step_is(step, "Identity"))
    return 0;
  onnx_string recipe = recipe_of(rw, step, buffer, sizeof buffer);
  void **slot = recipe.data ? remember(rw, recipe) : NULL;
  sighting *seen = (sighting *)(!slot   ? NULL
                                : *slot ? *slot
                                        : (*slot = onnx_scratch(rw->ctx, 1, sizeof *seen)));
  if (!seen) return 0;
  onnx_step *other = seen->step && seen->step->revision == seen->revision ? seen->step : step;
  onnx_step *first = other->position < step->position ? other : step,
            *second = first == step ? other : step;
  seen->step = first;
  seen->revision = first->revision;
  for (size_t i = 0; first->position < second->position && i < step->node->output.count; i++)
    changed |= onnx_replace(rw, onnx_output(second, i), onnx_output(first, i));
  return changed;
}

/* ---- Passes: nodes that do nothing ---- */

NODE_PASS(eliminate_identity, "Identity", "Remove Identity nodes") { return bypass(rw, step, 0); }

/* Dropout(x, ratio = 0) -> x */
NODE_PASS(eliminate_nop_dropout, "Dropout", "Remove a Dropout whose ratio is 0") {
  int keeps_all = step->opset < 12 ? onnx_get_float(step->node, "ratio", 0.5F) == 0
                                   : is_zero(onnx_input(step, 1));
  return keeps_all && bypass(rw, step, 0);
}

/* Dropout(x, training_mode = false) -> x */
NODE_PASS(eliminate_inference_dropout, "Dropout", "Remove a Dropout that cannot be training") {
  return !may_train(step) && bypass(rw, step, 0);
}

/* By the binary digits of the plain types, from ONNX_FLOAT on: negative for one with a sign. */
static int holds_all_of(int32_t wide, int32_t narrow) {
  static const int16_t digits[] = {0, -24, 8, -7, 16, -15, -31, -63, 0, 1, -11, -53, 32, 64};
  if (wide < 0 || wide > ONNX_UINT64 || narrow < 0 || narrow > ONNX_UINT64 || !digits[narrow])
    return 0;
  int has = digits[wide], needs = digits[narrow];
  return (is_float_type(wide) || !is_float_type(narrow)) &&
         (needs < 0 ? has <= needs : needs <= (has < 0 ? -has : has));
}

/* Cast(x, to = the type of x) -> x, also by way of a type that loses nothing */
NODE_PASS(eliminate_nop_cast, "Cast CastLike", "Remove a Cast to the type that a value has") {
  int64_t to = onnx_step_is(step, "Cast") ? onnx_get_int(step->node, "to", 0)
                                          : onnx_input(step, 1)->elem_type;
  onnx_value *x = onnx_input(step, 0), *source = onnx_input(onnx_producer(x, "Cast"), 0);
  if (to && to == source->elem_type && holds_all_of(x->elem_type, source->elem_type)) x = source;
  return to && to == x->elem_type && onnx_replace(rw, onnx_output(step, 0), x);
}

/* Concat(x) -> x, and so for the others that take any number of values */
NODE_PASS(eliminate_nop_concat, "Concat Sum Mean Max Min",
          "Remove a Concat, Sum or the like of one value") {
  return step->node->input.count == 1 && bypass(rw, step, 0);
}

/* Expand(x, a shape that x covers) -> x */
NODE_PASS(eliminate_nop_expand, "Expand", "Remove an Expand that adds nothing") {
  small_list shape;
  get_list(rw, step, "shape", 0, &shape);
  return covers(onnx_input(step, 0), shape.at, shape.count) && bypass(rw, step, 0);
}

/* Flatten(matrix, axis = 1) -> matrix */
NODE_PASS(eliminate_nop_flatten, "Flatten", "Remove a Flatten that leaves a matrix as it is") {
  const onnx_value *x = onnx_input(step, 0);
  int64_t axis = onnx_get_int(step->node, "axis", 1);
  return x->rank == 2 && (axis == 1 || axis == -1 || onnx_dim(x, axis == 2) == 1) &&
         bypass(rw, step, 0);
}

/* ArgMax(Softmax(x)) -> ArgMax(x), along the axis that Softmax normalizes. Exp, Log and Sqrt keep
 * the order only where they neither underflow nor give NaN, and so stay. */
NODE_PASS(eliminate_nop_monotone_argmax, "ArgMax",
          "Remove a Softmax or LogSoftmax before an ArgMax") {
  const onnx_step *softmax = onnx_producer(onnx_input(step, 0), "Softmax LogSoftmax");
  if (!softmax) return 0;
  int32_t rank = onnx_input(step, 0)->rank;
  int64_t axis = onnx_get_int(step->node, "axis", 0),
          first = onnx_get_int(softmax->node, "axis", step->opset < 13 ? 1 : -1);
  if (rank > 0) axis += axis < 0 ? rank : 0, first += first < 0 ? rank : 0;
  /* Before opset 13 it normalizes all axes from its own on, and a whole line may underflow. */
  if (step->opset < 13 && first != -1 && first != rank - 1) return 0;
  return axis == first && onnx_commit(rw, step, draft_past(rw, step, softmax));
}

static void get_pads(onnx_rewriter *rw, const onnx_step *pad, small_list *pads) {
  get_list(rw, pad, pad->opset < 2 ? "paddings" : "pads", 11, pads);
}

/* Pad(x, zeros) -> x */
NODE_PASS(eliminate_nop_pad, "Pad", "Remove a Pad of nothing") {
  small_list pads;
  get_pads(rw, step, &pads);
  while (pads.count > 0 && !pads.at[pads.count - 1]) pads.count--;
  return !pads.count && bypass(rw, step, 0);
}

/* Reshape(x, the shape of x) -> x */
NODE_PASS(eliminate_nop_reshape, "Reshape", "Remove a Reshape to the shape that a value has") {
  const onnx_value *x = onnx_input(step, 0);
  small_list shape;
  get_list(rw, step, "shape", 5, &shape);
  if (shape.count < 0 || shape.count != x->rank) return 0;
  for (int64_t i = 0, inferred = 0; i < shape.count; i++) {
    int copies = !shape.at[i] && !onnx_get_int(step->node, "allowzero", 0);
    if (shape.at[i] < 0 ? shape.at[i] != -1 || inferred++
                        : !copies && shape.at[i] != onnx_dim(x, i))
      return 0;
  }
  return bypass(rw, step, 0);
}

/* Split(x) into one -> x */
NODE_PASS(eliminate_nop_split, "Split", "Remove a Split into one piece") {
  return step->node->output.count == 1 && bypass(rw, step, 0);
}

/* Without the attribute it reverses `rank` axes. Unknown unless it is a permutation. */
static void get_perm(onnx_rewriter *rw, const onnx_step *transpose, int64_t rank,
                     small_list *perm) {
  uint64_t seen = 0;
  get_list(rw, transpose, "perm", INT32_MAX, perm);
  if (perm->count == ABSENT_LIST && rank >= 0 && rank <= MAX_AXES)
    for (perm->count = 0; perm->count < rank; perm->count++)
      perm->at[perm->count] = rank - 1 - perm->count;
  for (int64_t i = 0; i < perm->count; i++)
    seen |= (uint64_t)1 << (perm->at[i] >= 0 && perm->at[i] < 63 ? perm->at[i] : 63);
  if (perm->count >= 0 && (!perm->count && rank ? 1 : seen + 1 != (uint64_t)1 << perm->count))
    perm->count = UNKNOWN_LIST;
}

static int moves_nothing(const small_list *perm) {
  for (int64_t i = 0; i < perm->count; i++)
    if (perm->at[i] != i) return 0;
  return perm->count >= 0;
}

/* Transpose(x, perm = 0, 1, 2...) -> x */
NODE_PASS(eliminate_nop_transpose, "Transpose", "Remove a Transpose that moves no axis") {
  small_list perm;
  get_perm(rw, step, onnx_input(step, 0)->rank, &perm);
  return moves_nothing(&perm) && bypass(rw, step, 0);
}

/* The number that fills a constant, if that is 0 or 1; else -1. A large one is read only once. */
static int unit_in(onnx_rewriter *rw, const onnx_value *value) {
  static const signed char answers[] = {0, 1, -1};
  int64_t count = value->constant ? onnx_tensor_count(value->constant) : 0;
  if (count <= 1) return is_scalar(rw, value, 0) ? 0 : is_scalar(rw, value, 1) ? 1 : -1;
  void **known = remember(rw, bytes_at(&value, sizeof value));
  if (!known || *known) return known ? *(const signed char *)*known : -1;
  /* Each element is as the first if the bytes repeat with its width. */
  size_t width = (size_t)onnx_data_type_bits(value->elem_type) / 8;
  onnx_string raw = width ? raw_form(rw, value) : onnx_text(NULL);
  const signed char *answer = &answers[2];
  if (raw.data && !memcmp(raw.data, raw.data + width, raw.size - width)) {
    onnx_tensor first;
    onnx_value scalar = *value;
    memset(&first, 0, sizeof first);
    first.data_type = value->elem_type;
    first.raw_data = bytes_at(raw.data, width);
    scalar.constant = &first;
    answer = &answers[(unit_in(rw, &scalar) + 3) % 3];
  }
  memcpy(known, &answer, sizeof answer);
  return *answer;
}

/* x + 0, x - 0, x * 1, x / 1, x ^ 1, x and true, x or false -> x */
NODE_PASS(eliminate_nop_with_unit, "Add Sub Mul Div Pow And Or Xor",
          "Remove arithmetic with a 0 or a 1 that changes nothing") {
  size_t sides = step->opset >= 7 && onnx_step_is(step, "Add Mul And Or Xor") ? 2 : 1;
  for (size_t side = 0; side < sides; side++) {
    const onnx_value *unit = onnx_input(step, 1 - side);
    if (unit->constant &&
        (step->opset < 7 || covers(onnx_input(step, side), unit->dims, unit->rank)) &&
        unit_in(rw, unit) == onnx_step_is(step, "Mul Div Pow And"))
      return bypass(rw, step, side);
  }
  return 0;
}

/* Relu(Relu(x)) -> Relu(x); Neg(Neg(x)) -> x;
 * Reshape(Reshape(x, a), b) -> Reshape(x, b), unless b copies a size */
NODE_PASS(eliminate_consecutive_idempotent_ops, "Abs Ceil Floor Relu Round Sign Neg Not Reshape",
          "Do once what changes nothing the second time, and not at all what that undoes") {
  const onnx_step *before = onnx_input(step, 0)->producer;
  small_list shape;
  if (!before || !before->opset || !onnx_same(before->node->op_type, step->node->op_type)) return 0;
  if (onnx_step_is(step, "Neg Not"))
    return onnx_replace(rw, onnx_output(step, 0), onnx_input(before, 0));
  if (!onnx_step_is(step, "Reshape")) return bypass(rw, step, 0);
  get_list(rw, step, "shape", 5, &shape);
  while (shape.count > 0 && shape.at[shape.count - 1]) shape.count--;
  return (!shape.count || onnx_get_int(step->node, "allowzero", 0)) &&
         onnx_commit(rw, step, draft_past(rw, step, before));
}

/* ---- Passes: two nodes that are one ---- */

/* The Concat behind `value`, if it can dissolve in `outer`. */
static const onnx_step *inner_concat(const onnx_step *outer, const onnx_value *value) {
  const onnx_step *inner = onnx_sole_producer(value, "Concat");
  int64_t fallback = outer->opset < 4 ? 1 : INT64_MAX,
          axis = onnx_get_int(outer->node, "axis", fallback);
  return inner && axis != INT64_MAX &&
                 same_axis(axis, onnx_get_int(inner->node, "axis", fallback), value->rank)
             ? inner
             : NULL;
}

/* Concat(a, Concat(b, c)) -> Concat(a, b, c). Only at the outermost, so that a chain is linear. */
NODE_PASS(fuse_consecutive_concats, "Concat", "Merge Concats along one axis") {
  ONNX_LIST(const onnx_value *) stack = {NULL, 0, 0};
  onnx_step *reader = NULL;
  size_t nested = 0;
  onnx_readers(onnx_output(step, 0), &reader, 1);
  if (onnx_step_is(reader, "Concat") && reader && inner_concat(reader, onnx_output(step, 0)))
    return 0;
  for (size_t i = 0; i < step->node->input.count; i++)
    nested += inner_concat(step, onnx_input(step, i)) != NULL;
  onnx_node *concat = nested ? onnx_draft(rw, step) : NULL;
  if (!concat) return 0;
  concat->input.count = 0;
  for (const onnx_step *open = step; open || stack.count;) {
    size_t count = open ? open->node->input.count : 0;
    onnx_toggle_scratch(rw->ctx);
    int has_room = onnx_reserve(rw->ctx, &stack, count + 1, sizeof *stack.data);
    onnx_toggle_scratch(rw->ctx);
    if (!has_room || !stack.data || (open && !count)) return 0;
    while (count) stack.data[stack.count++] = onnx_input(open, --count);
    const onnx_value *value = stack.data[--stack.count];
    open = value->producer && value->reader_count == 1 && onnx_readers(value, &reader, 1) && reader
               ? inner_concat(reader, value)
               : NULL;
    if (!open) onnx_set_input(rw->ctx, concat, concat->input.count, value->name);
  }
  return onnx_commit(rw, step, concat);
}

/* Log(Softmax(x)) -> LogSoftmax(x) */
NODE_PASS(fuse_consecutive_log_softmax, "Log", "Turn Log after Softmax into LogSoftmax") {
  const onnx_step *softmax = onnx_sole_producer(onnx_input(step, 0), "Softmax");
  onnx_node *fused = softmax ? onnx_draft(rw, softmax) : NULL;
  if (fused) fused->op_type = onnx_text("LogSoftmax");
  return onnx_commit(rw, step, fused);
}

/* A set of axes. Without a rank, negative ones can only be counted from the end; what is done with
 * sets below holds in either direction. */
typedef struct {
  uint64_t bits; /* 0 if unknown or empty */
  int from_end, count;
} axis_set;

static axis_set axis_set_of(const small_list *axes, int32_t rank) {
  axis_set set = {0, axes->count > 0 && axes->at[0] < 0 && rank < 0, (int)axes->count};
  for (int64_t i = 0; i < axes->count; i++) {
    int64_t axis = set.from_end                  ? ~axes->at[i]
                   : axes->at[i] < 0 && rank > 0 ? axes->at[i] + rank
                                                 : axes->at[i];
    if (axis < 0 || axis >= MAX_AXES || set.bits >> axis & 1) return set.bits = 0, set;
    set.bits |= (uint64_t)1 << axis;
  }
  return set;
}

/* A Squeeze's axes count in its input, an Unsqueeze's in its output. */
static axis_set axes_of(onnx_rewriter *rw, const onnx_step *step) {
  small_list axes;
  int32_t rank = onnx_input(step, 0)->rank;
  get_list(rw, step, "axes", 13, &axes);
  return axis_set_of(
      &axes, rank >= 0 && onnx_step_is(step, "Unsqueeze") ? rank + (int32_t)axes.count : rank);
}

static int same_axes(axis_set a, axis_set b) {
  return a.bits && a.bits == b.bits && a.from_end == b.from_end;
}

/* Has `step` read past `before` with the axes of `wide`, and of `narrow`, which skip those. */
static int join_axes(onnx_rewriter *rw, onnx_step *step, const onnx_step *before, axis_set wide,
                     axis_set narrow) {
  int64_t axes[2 * MAX_AXES], count = 0;
  if (!wide.bits || !narrow.bits || wide.from_end != narrow.from_end) return 0;
  for (int64_t axis = 0; wide.bits | narrow.bits; axis++, wide.bits >>= 1) {
    if ((wide.bits | narrow.bits) & 1) axes[count++] = wide.from_end ? ~axis : axis;
    if (!(wide.bits & 1)) narrow.bits >>= 1;
  }
  onnx_node *joined = draft_past(rw, step, before);
  if (step->opset < 13) {
    onnx_set_ints(rw->ctx, joined, "axes", axes, (size_t)count);
  } else {
    onnx_tensor *tensor =
        onnx_make_tensor(rw->ctx, NULL, ONNX_INT64, &count, 1, ONNX_INT64, axes, (size_t)count);
    onnx_set_input(rw->ctx, joined, 1, onnx_add_constant(rw, step, tensor, onnx_text("axes")));
  }
  return onnx_commit(rw, step, joined);
}

/* Unsqueeze(Reduce(x, axes, keepdims = 0), axes) -> Reduce(x, axes, keepdims = 1), and with Squeeze
 * the other way around */
NODE_PASS(fuse_consecutive_reduce_unsqueeze, "Squeeze Unsqueeze",
          "Turn a Squeeze or an Unsqueeze of reduced axes into keepdims") {
  const onnx_step *reduce = onnx_sole_producer(
      onnx_input(step, 0), "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
                           "ReduceMin ReduceProd ReduceSum ReduceSumSquare ArgMax ArgMin");
  small_list reduced, added;
  int keeps = onnx_step_is(step, "Unsqueeze");
  if (!reduce || onnx_get_int(reduce->node, "keepdims", 1) != !keeps) return 0;
  int32_t rank = onnx_input(reduce, 0)->rank;
  get_list(rw, step, "axes", 13, &added);
  get_list(rw, reduce, "axes", onnx_step_is(reduce, "ReduceSum") ? 13 : 18, &reduced);
  if (onnx_step_is(reduce, "ArgMax ArgMin"))
    reduced.count = 1, reduced.at[0] = onnx_get_int(reduce->node, "axis", 0);
  int all = reduced.count == ABSENT_LIST && !onnx_get_int(reduce->node, "noop_with_empty_axes", 0);
  if (all ? added.count <= 0 || added.count != rank
          : !same_axes(axis_set_of(&reduced, rank), axis_set_of(&added, rank)))
    return 0;
  onnx_node *fused = onnx_draft(rw, reduce);
  onnx_set_int(rw->ctx, fused, "keepdims", keeps);
  return onnx_commit(rw, step, fused);
}

/* Squeeze(Squeeze(x, a), b) -> Squeeze(x, a and b) */
NODE_PASS(fuse_consecutive_squeezes, "Squeeze", "Merge two Squeezes") {
  const onnx_step *before = onnx_producer(onnx_input(step, 0), "Squeeze");
  return before && join_axes(rw, step, before, axes_of(rw, before), axes_of(rw, step));
}

/* Squeeze(Unsqueeze(x, axes), axes) -> x, and the other way around */
NODE_PASS(fuse_consecutive_squeeze_unsqueeze, "Squeeze Unsqueeze",
          "Cancel a Squeeze and an Unsqueeze of the same axes") {
  const onnx_step *before =
      onnx_producer(onnx_input(step, 0), onnx_step_is(step, "Squeeze") ? "Unsqueeze" : "Squeeze");
  return before && same_axes(axes_of(rw, before), axes_of(rw, step)) &&
         onnx_replace(rw, onnx_output(step, 0), onnx_input(before, 0));
}

/* Transpose(Transpose(x, a), b) -> Transpose(x, a[b]), or x */
NODE_PASS(fuse_consecutive_transposes, "Transpose", "Merge two Transposes") {
  const onnx_step *before = onnx_producer(onnx_input(step, 0), "Transpose");
  small_list first, second;
  if (!before) return 0;
  get_perm(rw, before, length_of(step, "perm"), &first);
  get_perm(rw, step, first.count, &second);
  int both_reverse = first.count == ABSENT_LIST && second.count == ABSENT_LIST;
  if (!both_reverse && (first.count < 0 || first.count != second.count)) return 0;
  for (int64_t i = 0; i < second.count; i++) second.at[i] = first.at[second.at[i]];
  if (both_reverse || moves_nothing(&second))
    return onnx_replace(rw, onnx_output(step, 0), onnx_input(before, 0));
  onnx_node *fused = draft_past(rw, step, before);
  onnx_set_ints(rw->ctx, fused, "perm", second.at, (size_t)second.count);
  return onnx_commit(rw, step, fused);
}

/* Unsqueeze(Unsqueeze(x, a), b) -> Unsqueeze(x, a and b) */
NODE_PASS(fuse_consecutive_unsqueezes, "Unsqueeze", "Merge two Unsqueezes") {
  const onnx_step *before = onnx_producer(onnx_input(step, 0), "Unsqueeze");
  return before && join_axes(rw, step, before, axes_of(rw, step), axes_of(rw, before));
}

/* ---- Passes: into a convolution's weights ---- */

/* y = conv * scale + shift, for each output channel. */
typedef struct {
  const onnx_step *conv;
  size_t channels, groups;
  double *scale, *shift;
  size_t mark; /* of the scratch memory */
} channel_map;

/* Starts as the identity. Its scratch memory is given back by apply_channel_map. */
static int start_channel_map(onnx_rewriter *rw, channel_map *map, const onnx_value *value) {
  const onnx_step *conv = map->conv = onnx_sole_producer(value, "Conv ConvTranspose");
  const onnx_value *weight = onnx_input(conv, 1), *bias = onnx_input(conv, 2);
  if (!conv || weight->rank < 3 || !is_float_type(weight->elem_type) ||
      (bias->name.size && !bias->constant))
    return 0;
  int64_t groups = onnx_get_int(conv->node, "group", 1), rows = onnx_dim(weight, 0);
  int64_t each = onnx_step_is(conv, "Conv") ? 1 : onnx_dim(weight, 1);
  if (groups < 1 || rows < 1 || each < 1 || (rows | each) >> 24 || groups > rows ||
      (int32_t)rows % (int32_t)groups)
    return 0;
  int64_t channels = onnx_step_is(conv, "Conv") ? rows : each * groups;
  if (channels >> 24) return 0;
  map->channels = (size_t)channels;
  map->groups = (size_t)groups;
  map->mark = onnx_begin(rw->ctx);
  map->scale = (double *)onnx_scratch(rw->ctx, 4 * map->channels, sizeof(double));
  if (!map->scale) return onnx_end(rw->ctx, map->mark), 0;
  map->shift = map->scale + map->channels; /* two more rows follow, for any use */
  for (size_t i = 0; i < map->channels; i++) map->scale[i] = 1;
  return 1;
}

static int read_channels(onnx_rewriter *rw, const channel_map *map, const onnx_value *value,
                         double *row) {
  return onnx_read_constant(rw, value, ONNX_DOUBLE, row, map->channels) == (int64_t)map->channels;
}

/* Multiplies values in place, and says whether all are finite in their type. `peaks` follows the
 * largest magnitude before and after. */
static int multiply(int32_t type, char *values, size_t count, double factor, double peaks[2]) {
  size_t width = (size_t)onnx_data_type_bits(type) / 8;
  double largest = type == ONNX_FLOAT16 ? 65504 : type == ONNX_FLOAT ? 3.4e38 : 1.7e308;
  for (size_t i = 0; i < count; i++, values += width) {
    float *single = (float *)(void *)values;
    double value = 0;
    if (type == ONNX_FLOAT)
      value = (double)*single;
    else
      onnx_convert(ONNX_DOUBLE, &value, type, values, 1);
    double before = value < 0 ? -value : value, after = before * (factor < 0 ? -factor : factor);
    if (!(after <= largest)) return 0;
    if (before > peaks[0]) peaks[0] = before;
    if (after > peaks[1]) peaks[1] = after;
    value *= factor;
    if (type == ONNX_FLOAT)
      *single = (float)value;
    else
      onnx_convert(type, values, ONNX_DOUBLE, &value, 1);
  }
  return 1;
}

/* Conv has its output channels on axis 0; ConvTranspose on axis 1, within each group of axis 0. */
static onnx_tensor *scaled_weight(onnx_rewriter *rw, const channel_map *map) {
  const onnx_value *weight = onnx_input(map->conv, 1);
  int32_t type = weight->elem_type;
  int64_t total = onnx_read_constant(rw, weight, type, NULL, (size_t)-1);
  if (total <= 0 || (weight->reader_count > 1 && total > MAX_COPIED)) return NULL;
  if (weight->constant->external_bytes.size > rw->max_external) return NULL;
  int transposed = onnx_step_is(map->conv, "ConvTranspose");
  size_t count = (size_t)total, width = (size_t)onnx_data_type_bits(type) / 8,
         rows = (size_t)weight->dims[0];
  size_t columns = transposed ? (size_t)weight->dims[1] : 1, run = count / rows / columns;
  char *values = (char *)onnx_scratch(rw->ctx, count, width);
  double peaks[2] = {0, 0},
         faint = type == ONNX_FLOAT16 ? 5e-4 : 1e-36; /* below it digits are lost */
  if (!values || onnx_read_constant(rw, weight, type, values, count) < 0) return NULL;
  for (size_t i = 0; i < rows * columns; i++) {
    size_t channel = transposed ? i / columns / (rows / map->groups) * columns + i % columns : i;
    if (!multiply(type, values + i * run * width, run, map->scale[channel], peaks)) return NULL;
  }
  if (peaks[1] > 0 && peaks[1] < faint && peaks[1] < peaks[0]) return NULL;
  return onnx_make_tensor(rw->ctx, NULL, type, weight->dims, (size_t)weight->rank, type, values,
                          count);
}

/* If the map is `ready`, `step` becomes the convolution with the map in its weight and bias. */
static int apply_channel_map(onnx_rewriter *rw, onnx_step *step, const channel_map *map,
                             int ready) {
  const onnx_value *weight = onnx_input(map->conv, 1), *bias = onnx_input(map->conv, 2);
  double *values = map->shift + map->channels;
  int64_t count = (int64_t)map->channels;
  int scales = 0, shifts = bias->name.size != 0;
  memset(values, 0, map->channels * sizeof *values);
  ready = ready && (!shifts || read_channels(rw, map, bias, values));
  for (size_t i = 0; ready && i < map->channels; i++) {
    double rounded[1], peaks[2] = {0, 0};
    values[i] = values[i] * map->scale[i] + map->shift[i];
    scales |= map->scale[i] != 1;
    shifts |= values[i] != 0;
    onnx_convert(weight->elem_type, rounded, ONNX_DOUBLE, &values[i], 1);
    ready = multiply(weight->elem_type, (char *)rounded, 1, 1, peaks);
  }
  onnx_tensor *new_weight = ready && scales ? scaled_weight(rw, map) : NULL, *new_bias = NULL;
  ready = ready && (!scales || new_weight);
  if (ready && shifts)
    new_bias = onnx_make_tensor(rw->ctx, NULL, weight->elem_type, &count, 1, ONNX_DOUBLE, values,
                                map->channels);
  if (onnx_end(rw->ctx, map->mark) || !ready) return 0;
  onnx_node *conv = onnx_draft(rw, map->conv);
  if (new_weight)
    onnx_set_input(rw->ctx, conv, 1, onnx_add_constant(rw, step, new_weight, weight->name));
  if (new_bias)
    onnx_set_input(
        rw->ctx, conv, 2,
        onnx_add_constant(rw, step, new_bias, bias->name.size ? bias->name : onnx_text("bias")));
  return onnx_commit(rw, step, conv);
}

/* Newton's method from a halved exponent, so that the core needs no libm. */
static double square_root(double value) {
  uint64_t bits;
  double root;
  memcpy(&bits, &value, sizeof bits);
  bits = (bits >> 1) + ((uint64_t)1023 << 51);
  memcpy(&root, &bits, sizeof root);
  for (int i = 0; i < 6; i++) root = (root + value / root) / 2;
  return root;
}

/* BatchNormalization(Conv(x, W, B)) -> Conv(x, W * s, (B - mean) * s + bias), s = scale / sigma */
NODE_PASS(fuse_bn_into_conv, "BatchNormalization",
          "Fold BatchNormalization into the Conv or ConvTranspose before it") {
  const onnx_node *node = step->node;
  channel_map map;
  for (size_t i = 1; i < node->output.count; i++)
    if (node->output.data[i].size) return 0; /* it is training */
  if (onnx_get_int(node, "training_mode", 0) || !onnx_get_int(node, "spatial", 1) ||
      !onnx_get_int(node, "is_test", step->opset >= 7))
    return 0;
  if (!start_channel_map(rw, &map, onnx_input(step, 0))) return 0;
  double *mean = map.shift + map.channels, *variance = mean + map.channels;
  int ready = 1;
  for (size_t i = 0; i < 4; i++)
    ready = ready && read_channels(rw, &map, onnx_input(step, i + 1), map.scale + i * map.channels);
  for (size_t i = 0; ready && i < map.channels; i++) {
    double square = variance[i] + (double)onnx_get_float(node, "epsilon", 1e-5F);
    if ((ready = square > 1e-300) != 0) map.scale[i] /= square_root(square);
    map.shift[i] -= mean[i] * map.scale[i];
  }
  return apply_channel_map(rw, step, &map, ready);
}

/* Conv(x) + c, - c, * c or / c -> Conv(x), where c varies along the channels alone */
static int fuse_operand_into_conv(onnx_rewriter *rw, onnx_step *step) {
  size_t side = step->opset >= 7 && onnx_step_is(step, "Add Mul") && onnx_input(step, 0)->constant;
  const onnx_value *operand = onnx_input(step, 1 - side);
  channel_map map;
  if (!operand->constant || !start_channel_map(rw, &map, onnx_input(step, side))) return 0;
  int64_t rank = onnx_input(map.conv, 1)->rank, start = rank - operand->rank;
  if (step->opset < 7) start = onnx_get_int(step->node, "axis", start);
  double *values = map.shift + map.channels;
  int64_t count = start >= 0 && start <= rank - operand->rank
                      ? onnx_read_constant(rw, operand, ONNX_DOUBLE, values, map.channels)
                      : 0;
  int ready = count == 1 || (count == (int64_t)map.channels && start <= 1 &&
                             onnx_dim(operand, 1 - start) == count);
  int shifts = onnx_step_is(step, "Add Sub"), inverts = onnx_step_is(step, "Sub Div");
  for (size_t i = 0; ready && i < map.channels; i++) {
    double value = values[count == 1 ? 0 : i];
    if (shifts)
      map.shift[i] = inverts ? -value : value;
    else if ((ready = value != 0) != 0)
      map.scale[i] = inverts ? 1 / value : value;
  }
  return apply_channel_map(rw, step, &map, ready);
}

NODE_PASS(fuse_add_bias_into_conv, "Add Sub",
          "Fold a constant Add or Sub into the bias of the Conv before it") {
  return fuse_operand_into_conv(rw, step);
}

NODE_PASS(fuse_scale_into_conv, "Mul Div",
          "Fold a constant Mul or Div into the weight of the Conv before it") {
  return fuse_operand_into_conv(rw, step);
}

/* ---- Passes: into a Gemm, and padding ---- */

/* MatMul(A, B) + C -> Gemm(A, B, C), for float matrices and a C that does not grow the product; and
 * so for a Gemm without C */
NODE_PASS(fuse_matmul_add_bias_into_gemm, "Add",
          "Turn a MatMul of matrices and an Add into a Gemm") {
  for (size_t side = 0; side < (step->opset < 7 ? 1U : 2U); side++) {
    const onnx_step *matmul = onnx_sole_producer(onnx_input(step, side), "MatMul Gemm");
    const onnx_value *a = onnx_input(matmul, 0), *b = onnx_input(matmul, 1),
                     *c = onnx_input(step, 1 - side);
    if (!matmul || onnx_input(matmul, 2)->name.size) continue;
    int64_t dims[2] = {onnx_dim(a, onnx_get_int(matmul->node, "transA", 0) != 0),
                       onnx_dim(b, !onnx_get_int(matmul->node, "transB", 0))};
    onnx_value product = no_value;
    product.rank = 2;
    product.dims = dims;
    if (a->rank != 2 || b->rank != 2 || !c->name.size || !covers(&product, c->dims, c->rank) ||
        onnx_find_attribute(step->node, "axis"))
      continue;
    if (!is_float_type(a->elem_type) && !is_float_type(b->elem_type) &&
        !is_float_type(c->elem_type))
      continue;
    onnx_node *gemm = onnx_draft(rw, matmul);
    if (gemm) gemm->op_type = onnx_text("Gemm");
    onnx_remove_attribute(gemm, "beta");
    onnx_set_input(rw->ctx, gemm, 2, c->name);
    if (step->opset < 7) onnx_set_int(rw->ctx, gemm, "broadcast", 1);
    return onnx_commit(rw, step, gemm);
  }
  return 0;
}

/* The Pad before a Conv or a pool, if it only adds a constant `fill` on spatial axes; and in
 * `total` its pads with the step's own. `rank` may be unknown. */
static const onnx_step *spatial_pad(onnx_rewriter *rw, const onnx_step *step, int64_t rank,
                                    double *fill, small_list *total) {
  const onnx_step *pad = onnx_producer(onnx_input(step, 0), "Pad");
  small_list pads, axes;
  if (!pad || !onnx_is(onnx_get_string(pad->node, "mode", "constant"), "constant")) return NULL;
  if (!is_among(onnx_get_string(step->node, "auto_pad", "NOTSET"),
                onnx_find_attribute(step->node, "pads") ? "NOTSET" : "NOTSET VALID"))
    return NULL;
  *fill = (double)onnx_get_float(pad->node, "value", 0);
  if (onnx_input(pad, 2)->name.size &&
      onnx_read_constant(rw, onnx_input(pad, 2), ONNX_DOUBLE, fill, 1) != 1)
    return NULL;
  get_pads(rw, pad, &pads);
  if (onnx_input(pad, 3)->name.size) {
    axes.count = onnx_read_constant(rw, onnx_input(pad, 3), ONNX_INT64, axes.at, MAX_AXES);
  } else {
    for (axes.count = 0; axes.count < pads.count / 2; axes.count++)
      axes.at[axes.count] = axes.count;
    rank = axes.count;
  }
  get_list(rw, step, "pads", INT32_MAX, total);
  if (rank < 3 || rank > MAX_AXES || pads.count != 2 * axes.count ||
      !axis_set_of(&axes, (int32_t)rank).bits)
    return NULL;
  if (total->count == ABSENT_LIST)
    memset(total->at, 0, sizeof total->at), total->count = 2 * (rank - 2);
  if (total->count != 2 * (rank - 2)) return NULL;
  for (int64_t i = 0; i < pads.count; i++) {
    int64_t is_end = i >= axes.count, given = axes.at[i - is_end * axes.count],
            axis = given < 0 ? given + rank : given;
    if (!pads.at[i]) continue;
    if (pads.at[i] >> 31 || axis < 2 || axis >= rank) return NULL;
    int64_t *sum = &total->at[is_end * (rank - 2) + axis - 2];
    if (*sum >> 31) return NULL;
    *sum += pads.at[i];
  }
  return pad;
}

/* Conv(Pad(x, zeros)) -> Conv(x) with wider pads */
NODE_PASS(fuse_pad_into_conv, "Conv", "Move a Pad with zeros into the Conv after it") {
  small_list pads;
  double fill;
  const onnx_step *pad = spatial_pad(rw, step, onnx_input(step, 1)->rank, &fill, &pads);
  if (!pad || fill != 0) return 0;
  onnx_node *conv = draft_past(rw, step, pad);
  onnx_remove_attribute(conv, "auto_pad");
  onnx_set_ints(rw->ctx, conv, "pads", pads.at, (size_t)pads.count);
  return onnx_commit(rw, step, conv);
}

/* AveragePool(Pad(x, zeros)) -> AveragePool(x, count_include_pad = 1), and
 * MaxPool(Pad(x, what never wins)) -> MaxPool(x), with wider pads that stay below the kernel's size
 */
NODE_PASS(fuse_pad_into_pool, "AveragePool MaxPool", "Move a Pad into the pool after it") {
  const onnx_ints *kernel = onnx_get_ints(step->node, "kernel_shape"),
                  *own = onnx_get_ints(step->node, "pads");
  const onnx_ints *dilations = onnx_get_ints(step->node, "dilations");
  int averages = onnx_step_is(step, "AveragePool");
  small_list pads;
  double fill;
  const onnx_step *pad = kernel ? spatial_pad(rw, step, kernel->count + 2, &fill, &pads) : NULL;
  if (!pad || pads.count != 2 * kernel->count || onnx_get_int(step->node, "ceil_mode", 0) ||
      !has_one_result(step))
    return 0;
  const onnx_value *x = onnx_input(pad, 0);
  int is_natural = x->elem_type == ONNX_UINT8 || onnx_producer(x, "Relu");
  if (averages ? fill != 0 || step->opset < 7 : !(fill < -1.7e308 || (fill <= 0 && is_natural)))
    return 0;
  for (size_t i = 0; i < 2 * kernel->count; i++) {
    if (pads.at[i] >= kernel->data[i % kernel->count] ||
        (dilations && i < dilations->count && dilations->data[i] != 1))
      return 0;
    if (averages && own && own->data[i] && !onnx_get_int(step->node, "count_include_pad", 0))
      return 0;
  }
  onnx_node *pool = draft_past(rw, step, pad);
  onnx_remove_attribute(pool, "auto_pad");
  onnx_set_ints(rw->ctx, pool, "pads", pads.at, (size_t)pads.count);
  if (averages) onnx_set_int(rw->ctx, pool, "count_include_pad", 1);
  return onnx_commit(rw, step, pool);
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
