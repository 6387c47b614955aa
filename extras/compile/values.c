/* Spells the arguments of layers, and defines the constants and structs that they point to. Each
 * is defined where it is first used, and equal ones are defined once. */
#include "writer.h"

enum { C_INDENT = 4 };

/* A value that is being written. */
typedef struct {
  const onnxi_c_type *type;
  const char *data;
  const char *name; /* That of its field or parameter. */
  size_t indent;    /* That of the lines that continue it. */
  int is_compact;   /* Whether its structs go without the names of their fields. */
} c_value;

static void put_c_value(onnxi_writer *writer, onnxi_text *text, c_value value);

void onnxi_reach(onnxi_writer *writer, uint16_t definition) {
  if (definition == ONNXI_NO_DEFINITION || writer->is_reached[definition]) return;
  const onnxi_kernel_tables *tables = onnxi_carried();
  const onnxi_c_definition *row = &tables->definitions[definition];
  writer->is_reached[definition] = 1;
  for (size_t i = 0; i < row->need_count; i++) {
    onnxi_reach(writer, tables->needs[row->first_need + i]);
  }
}

static c_value c_value_of(const onnxi_c_type *type, const void *data, const char *name) {
  c_value value = {type, (const char *)data, name, C_INDENT, 0};
  return value;
}

static c_value c_field_of(c_value whole, size_t index) {
  const onnxi_c_member *field = onnxi_c_member_at(whole.type->first_member + index);
  whole.type = onnxi_c_type_at(field->type);
  whole.data += field->offset;
  whole.name = field->name;
  return whole;
}

static c_value c_element_of(c_value array, size_t index) {
  array.type = onnxi_c_type_at(array.type->target);
  array.data += index * array.type->size;
  array.is_compact = 1;
  return array;
}

/* Gives the number of fields or elements, which is 0 for any other type. */
static size_t c_part_count(const onnxi_c_type *type) {
  if (type->kind == ONNXI_C_ARRAY) return type->size / onnxi_c_type_at(type->target)->size;
  return type->kind == ONNXI_C_STRUCT ? type->member_count : 0;
}

static c_value c_part_of(c_value whole, size_t index) {
  return whole.type->kind == ONNXI_C_ARRAY ? c_element_of(whole, index) : c_field_of(whole, index);
}

/* This goes part by part, since padding may hold anything. */
static int is_zero_c_value(c_value value) {
  static const char zeros[sizeof(uint64_t)] = {0};
  size_t count = c_part_count(value.type);
  for (size_t i = 0; i < count; i++) {
    if (!is_zero_c_value(c_part_of(value, i))) return 0;
  }
  return count || memcmp(value.data, zeros, value.type->size) == 0;
}

/* ---- Definitions ---- */

/* Gives a name such as layer3_conv1_weights. Its first word differs from the model's prefix, so
 * that it cannot be a name of the header. */
static const char *name_c_object(onnxi_writer *writer, onnx_string owner, const char *role) {
  int is_prefix_alike = strncmp(writer->compiler->name, "layer", strlen("layer")) == 0;
  onnxi_text name = onnxi_empty_text(writer->compiler->ctx);
  onnxi_putf(&name, "%s%llu_", is_prefix_alike ? "step" : "layer",
             (unsigned long long)writer->layer_number);
  onnxi_put_identifier(&name, owner);
  onnxi_putf(&name, "_%s", role ? role : "values");
  return onnxi_claim_identifier(&writer->identifiers, &name);
}

/* Gives the place for the name of the constant with this key, which holds null for a new one. */
static const char **c_name_slot(onnxi_writer *writer, onnx_map *known, onnx_string key) {
  onnx_context *ctx = writer->compiler->ctx;
  void **slot = onnx_map_put(ctx, known, key);
  if (!slot) return NULL;
  if (!*slot) *slot = onnx_scratch(ctx, 1, sizeof(const char *));
  return (const char **)*slot;
}

static const char **c_struct_slot(onnxi_writer *writer, const char *type, const char *declarator,
                                  const onnxi_text *initializer) {
  onnxi_text key = onnxi_empty_text(writer->compiler->ctx);
  onnxi_putf(&key, "%s%s%s", type, declarator, onnxi_chars(initializer));
  return c_name_slot(writer, &writer->structs, onnx_text(onnxi_chars(&key)));
}

static const onnxi_c_type *c_element_type(onnxi_writer *writer, const onnxi_buffer *buffer) {
  if (buffer->type) return onnxi_c_type_of(buffer->type);
  for (const onnxi_c_type *type = onnxi_carried()->types; type->name; type++) {
    if (strcmp(type->name, buffer->struct_name) == 0) return type;
  }
  onnx_fail(writer->compiler->ctx, ONNX_ERROR_ARGUMENT, "internal error: %s is no kernel's struct",
            buffer->struct_name);
  return onnxi_c_type_of(ONNX_UINT8);
}

static void put_c_elements(onnxi_writer *writer, onnxi_text *text, const onnxi_c_type *type,
                           const onnxi_buffer *buffer) {
  onnxi_putf(text, "{\n%*s", C_INDENT, "");
  for (size_t i = 0; i < buffer->size / type->size && !onnx_failed(text->ctx); i++) {
    c_value element = c_value_of(type, buffer->host + i * type->size, buffer->role);
    element.is_compact = 1;
    size_t mark = onnxi_begin_item(text, i);
    put_c_value(writer, text, element);
    onnxi_end_item(text, mark, C_INDENT);
  }
  onnxi_putf(text, "}");
}

static const char *define_c_numbers(onnxi_writer *writer, const onnxi_buffer *buffer) {
  const onnxi_c_type *type = onnxi_c_type_of(buffer->type);
  onnx_string bytes = {buffer->host, buffer->size};
  const char **name = c_name_slot(writer, &writer->arrays[buffer->type], bytes);
  if (!name) return "";
  if (*name) return *name;
  *name = name_c_object(writer, buffer->name, buffer->role);
  onnxi_putf(&writer->constants, "static const %s %s[%llu]%s = ", type->name, *name,
             (unsigned long long)(buffer->size / type->size),
             type->size < sizeof(uint32_t) ? " ONNXI_ALIGNED" : "");
  put_c_elements(writer, &writer->constants, type, buffer);
  onnxi_putf(&writer->constants, ";\n\n");
  writer->compiler->weight_bytes += buffer->size;
  return *name;
}

static const char *define_c_structs(onnxi_writer *writer, const onnxi_buffer *buffer) {
  const onnxi_c_type *type = c_element_type(writer, buffer);
  onnxi_text *text = &writer->constants;
  onnxi_text elements = onnxi_empty_text(text->ctx);
  put_c_elements(writer, &elements, type, buffer);
  const char **name = c_struct_slot(writer, type->name, "[]", &elements);
  if (!name) return "";
  if (*name) return *name;
  *name = name_c_object(writer, buffer->name, buffer->role);
  onnxi_reach(writer, type->definition);
  onnxi_putf(text, "/* Each is {");
  for (size_t i = 0; i < type->member_count; i++) {
    size_t mark = onnxi_begin_item(text, i);
    onnxi_putf(text, "%s", onnxi_c_member_at(type->first_member + i)->name);
    onnxi_end_item(text, mark, C_INDENT);
  }
  onnxi_putf(text, "}. */\nstatic const %s %s[%llu] = %s;\n\n", type->name, *name,
             (unsigned long long)(buffer->size / type->size), onnxi_chars(&elements));
  writer->compiler->weight_bytes += buffer->size;
  return *name;
}

const char *onnxi_constant_name(onnxi_writer *writer, const onnxi_buffer *buffer) {
  const char **name = &writer->constant_names[buffer->number];
  if (*name) return *name;
  *name = buffer->type ? define_c_numbers(writer, buffer) : define_c_structs(writer, buffer);
  return *name;
}

/* Defines a struct in the layer's block. */
static const char *define_c_local(onnxi_writer *writer, c_value value, int is_const,
                                  const onnxi_text *initializer) {
  const char *name = name_c_object(writer, writer->layer->name, value.name);
  onnxi_text *text = &writer->locals;
  onnxi_putf(text, "    %s%s %s = ", is_const ? "const " : "", value.type->name, name);
  for (const char *c = onnxi_chars(initializer); *c; c++) {
    onnxi_put(text, c, 1);
    if (*c == '\n') onnxi_putf(text, "    ");
  }
  onnxi_putf(text, ";\n");
  writer->arena_uses++; /* A struct that points to this one cannot be static either. */
  return name;
}

/* A struct of parameters is static, unless it points into the arena or its kernel changes it. */
static const char *define_c_struct(onnxi_writer *writer, c_value value, int is_const) {
  onnxi_text initializer = onnxi_empty_text(writer->compiler->ctx);
  size_t arena_uses = writer->arena_uses;
  put_c_value(writer, &initializer, value);
  if (!is_const || writer->arena_uses != arena_uses) {
    return define_c_local(writer, value, is_const, &initializer);
  }
  const char **name = c_struct_slot(writer, value.type->name, "", &initializer);
  if (!name) return "";
  if (*name) return *name;
  *name = name_c_object(writer, writer->layer->name, value.name);
  onnxi_putf(&writer->constants, "static const %s %s = %s;\n\n", value.type->name, *name,
             onnxi_chars(&initializer));
  return *name;
}

/* ---- Pointers ---- */

/* Puts `base` + `offset`, where `base` points to elements of `base_type`, as a `pointer`. */
static void put_c_sum(onnxi_text *text, const onnxi_c_type *pointer, const char *base_type,
                      const char *base, unsigned long long offset) {
  const onnxi_c_type *target = onnxi_c_type_at(pointer->target);
  int needs_cast = target->kind != ONNXI_C_VOID && strcmp(target->name, base_type) != 0;
  if (needs_cast) onnxi_putf(text, "(%s)", pointer->name);
  if (!offset) {
    onnxi_putf(text, "%s", base);
  } else {
    onnxi_putf(text, needs_cast ? "(%s + %llu)" : "%s + %llu", base, offset);
  }
}

static void put_c_constant_address(onnxi_writer *writer, onnxi_text *text, c_value value,
                                   const onnxi_buffer *buffer, size_t offset) {
  const onnxi_c_type *element = c_element_type(writer, buffer);
  if (!buffer->size) {
    /* C has no empty arrays. Nothing is read from this address, so any other serves. */
    put_c_sum(text, value.type, "uint8_t", "memory", 0);
    writer->arena_uses++;
  } else if (offset % element->size) {
    onnx_fail(text->ctx, ONNX_ERROR_ARGUMENT, "internal error: '%s' of %s points into an element",
              value.name, writer->layer->kernel);
  } else {
    const char *name = onnxi_constant_name(writer, buffer);
    put_c_sum(text, value.type, element->name, name, offset / element->size);
  }
}

static void put_c_pointer(onnxi_writer *writer, onnxi_text *text, c_value value) {
  const char *address;
  memcpy(&address, value.data, sizeof address);
  if (!address) {
    onnxi_putf(text, "NULL");
    return;
  }
  const onnxi_buffer *buffer = onnxi_buffer_at(&writer->layer->buffers, address);
  if (!buffer) {
    c_value pointee = c_value_of(onnxi_c_type_at(value.type->target), address, value.name);
    int is_const = strncmp(value.type->name, "const ", strlen("const ")) == 0;
    onnxi_putf(text, "&%s", define_c_struct(writer, pointee, is_const));
    return;
  }
  size_t offset = (size_t)(address - buffer->host);
  if (buffer->is_constant) {
    put_c_constant_address(writer, text, value, buffer, offset);
  } else {
    put_c_sum(text, value.type, "uint8_t", "memory", buffer->offset + offset);
    writer->arena_uses++;
  }
}

static void put_c_function(onnxi_writer *writer, onnxi_text *text, c_value value) {
  const onnxi_c_function *function = onnxi_function_in(value.data);
  onnxi_putf(text, "%s", function ? function->name : "NULL");
  if (function) onnxi_reach(writer, function->definition);
}

/* ---- Values ---- */

static void put_c_enumerator(onnxi_text *text, c_value value) {
  long long number = onnxi_signed_at(value.data, value.type->size);
  for (size_t i = 0; i < value.type->member_count; i++) {
    const onnxi_c_member *enumerator = onnxi_c_member_at(value.type->first_member + i);
    if (enumerator->offset != number) continue;
    onnxi_putf(text, "%s", enumerator->name);
    return;
  }
  onnxi_putf(text, "(%s)%lld", value.type->name, number);
}

/* Puts fields or elements in a row. The zeros that end an array are left to the C compiler. */
static void put_c_list(onnxi_writer *writer, onnxi_text *text, c_value value) {
  size_t count = c_part_count(value.type);
  if (value.type->kind == ONNXI_C_ARRAY) {
    while (count > 1 && is_zero_c_value(c_element_of(value, count - 1))) count--;
  }
  onnxi_put(text, "{", 1);
  for (size_t i = 0; i < count; i++) {
    size_t mark = onnxi_begin_item(text, i);
    put_c_value(writer, text, c_part_of(value, i));
    if (value.type->kind == ONNXI_C_ARRAY) onnxi_end_item(text, mark, value.indent);
  }
  onnxi_put(text, "}", 1);
}

/* Puts a line for each field. C++11 has no designators, so comments stand in for them. */
static void put_c_fields(onnxi_writer *writer, onnxi_text *text, c_value value) {
  onnxi_put(text, "{", 1);
  for (size_t i = 0; i < value.type->member_count; i++) {
    c_value field = c_field_of(value, i);
    field.indent += C_INDENT;
    onnxi_putf(text, "%s\n%*s/* %s */ ", i ? "," : "", (int)value.indent, "", field.name);
    put_c_value(writer, text, field);
  }
  onnxi_put(text, "}", 1);
}

static void put_c_value(onnxi_writer *writer, onnxi_text *text, c_value value) {
  onnxi_c_kind kind = value.type->kind;
  if (kind == ONNXI_C_POINTER) {
    put_c_pointer(writer, text, value);
  } else if (kind == ONNXI_C_FUNCTION) {
    put_c_function(writer, text, value);
  } else if (kind == ONNXI_C_ENUM) {
    put_c_enumerator(text, value);
  } else if (kind == ONNXI_C_STRUCT && !value.is_compact) {
    put_c_fields(writer, text, value);
  } else if (kind == ONNXI_C_STRUCT || kind == ONNXI_C_ARRAY) {
    put_c_list(writer, text, value);
  } else {
    onnxi_put_number(text, kind, value.type->size, value.data);
  }
}

void onnxi_put_argument(onnxi_writer *writer, onnxi_text *text, const onnxi_c_member *parameter,
                        const void *value) {
  c_value argument = c_value_of(onnxi_c_type_at(parameter->type), value, parameter->name);
  if (argument.type->kind == ONNXI_C_STRUCT) {
    onnxi_putf(text, "%s", define_c_struct(writer, argument, 1));
  } else {
    put_c_value(writer, text, argument);
  }
}
