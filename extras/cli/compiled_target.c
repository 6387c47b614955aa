/* The target "compiled": builds a model's generated code with the host's C compiler, and runs it.
 */
#include "onnx_compile.h"
#include "running.h"

#include <string.h>

/* The program around the generated code. Its arguments are the files of inputs and of outputs, the
 * number of inputs, and the size of each input and output. The arena has exactly its stated size
 * and starts as rubbish, so that a sanitizer sees any access beyond it. */
static const char driver_source[] =
    "#define _POSIX_C_SOURCE 200809L\n"
    "#include \"model.h\"\n"
    "#include <stdio.h>\n"
    "#include <stdlib.h>\n"
    "int main(int argc, char **argv) {\n"
    "  FILE *inputs = fopen(argv[1], \"rb\");\n"
    "  FILE *outputs = fopen(argv[2], \"wb\");\n"
    "  int input_count = atoi(argv[3]);\n"
    "  void *arena = NULL;\n"
    "  if (!inputs || !outputs || posix_memalign(&arena, 16, MODEL_ARENA_SIZE)) return 1;\n"
    "  for (size_t i = 0; i != MODEL_ARENA_SIZE; i++) {\n"
    "    ((unsigned char *)arena)[i] = (unsigned char)(rand() >> 4);\n"
    "  }\n"
    "  for (int i = 0; i < input_count; i++) {\n"
    "    size_t size = strtoul(argv[4 + i], NULL, 10);\n"
    "    if (size && fread(model_input(arena, i), size, 1, inputs) != 1) return 1;\n"
    "  }\n"
    "  int status = model_run(arena) ? 3 : 0;\n"
    "  for (int i = 0; 4 + input_count + i < argc && !status; i++) {\n"
    "    size_t size = strtoul(argv[4 + input_count + i], NULL, 10);\n"
    "    if (size && fwrite(model_output(arena, i), size, 1, outputs) != 1) return 1;\n"
    "  }\n"
    "  free(arena);\n"
    "  fclose(inputs);\n"
    "  return fclose(outputs) ? 1 : status;\n"
    "}\n";

enum { DRIVER_INDEX_OUT_OF_RANGE = 3, DRIVER_FIXED_ARGUMENTS = 4 };

/* The shell splits $CC and $CFLAGS into words. The paths are its arguments, so they stay whole. */
#define BUILD_SCRIPT "exec ${CC:-cc} $CFLAGS \"$@\" -lm >&2"

enum { HEADER_FILE, SOURCE_FILE, DRIVER_FILE, PROGRAM_FILE, INPUTS_FILE, OUTPUTS_FILE };
static const char *const file_names[] = {"model.h", "model.c", "driver.c",
                                         "program", "inputs",  "outputs"};

/* ---- Building ---- */

static void write_file(onnx_context *ctx, const char *path, onnx_string bytes) {
  if (!onnx_failed(ctx)) onnx_write_file(ctx, path, bytes.data, bytes.size);
}

static void build_program(onnx_context *ctx, const char *const *paths, const onnx_model *model,
                          port_list inputs) {
  const onnx_compile_options settings = {.shapes = as_input_shapes(ctx, inputs),
                                         .shape_count = inputs.count};
  onnx_compiled compiled;
  if (onnx_failed(ctx) || onnx_compile(ctx, model, &settings, &compiled)) return;
  write_file(ctx, paths[HEADER_FILE], compiled.header);
  write_file(ctx, paths[SOURCE_FILE], compiled.source);
  write_file(ctx, paths[DRIVER_FILE], onnx_text(driver_source));
  const char *const arguments[] = {
      "/bin/sh",          "-c", BUILD_SCRIPT,        "sh", paths[DRIVER_FILE],
      paths[SOURCE_FILE], "-o", paths[PROGRAM_FILE], NULL};
  int status = run_process(ctx, arguments);
  if (status) onnx_fail(ctx, ONNX_ERROR_IO, "the C compiler ended with status %d", status);
}

static onnx_string describe_shapes(onnx_context *ctx, port_list inputs) {
  text_buffer shapes = {0};
  for (size_t i = 0; i < inputs.count; i++) {
    char description[MAX_DESCRIPTION];
    onnx_describe_array(&inputs.data[i].value, description, sizeof description);
    append_string(ctx, &shapes, onnx_text(description));
  }
  return contents(&shapes);
}

/* Builds the program, unless that of the last data set has these shapes. */
static void require_program(onnx_context *ctx, compiled_target *target, const onnx_model *model,
                            port_list inputs) {
  onnx_string shapes = describe_shapes(ctx, inputs);
  if (target->shapes && onnx_is(shapes, target->shapes)) return;
  if (!target->paths)
    target->paths = make_temporary_folder(target->ctx, file_names, COUNT_OF(file_names));
  if (!target->paths) {
    onnx_fail(ctx, ONNX_ERROR_IO, "%s", onnx_message(target->ctx));
    return;
  }
  build_program(ctx, target->paths, model, inputs);
  target->shapes = c_string(target->ctx, shapes);
}

/* ---- Running ---- */

static const char *number_text(onnx_context *ctx, size_t number) {
  text_buffer text = {0};
  append(ctx, &text, "%zu", number);
  return contents(&text).data;
}

/* Returns the bytes of all outputs, which have the sizes of `shapes`. */
static onnx_string run_program(onnx_context *ctx, const char *const *paths, port_list inputs,
                               const onnx_array *const *shapes, size_t output_count) {
  onnx_string output_bytes = {0};
  size_t count = DRIVER_FIXED_ARGUMENTS + inputs.count + output_count;
  const char **arguments = onnx_alloc(ctx, count + 1, sizeof *arguments);
  if (!arguments) return output_bytes;
  const char **next = arguments;
  *next++ = paths[PROGRAM_FILE];
  *next++ = paths[INPUTS_FILE];
  *next++ = paths[OUTPUTS_FILE];
  *next++ = number_text(ctx, inputs.count);
  text_buffer input_bytes = {0};
  for (size_t i = 0; i < inputs.count; i++) {
    const onnx_array *value = &inputs.data[i].value;
    append_string(ctx, &input_bytes, (onnx_string){value->data, onnx_array_bytes(value)});
    *next++ = number_text(ctx, onnx_array_bytes(value));
  }
  for (size_t i = 0; i < output_count; i++) *next++ = number_text(ctx, onnx_array_bytes(shapes[i]));

  write_file(ctx, paths[INPUTS_FILE], contents(&input_bytes));
  int status = run_process(ctx, arguments);
  if (status == DRIVER_INDEX_OUT_OF_RANGE) {
    onnx_fail(ctx, ONNX_ERROR_INVALID, "the compiled model found an index out of range");
  } else if (status) {
    onnx_fail(ctx, ONNX_ERROR_INVALID, "the compiled model ended with status %d", status);
  }
  if (!onnx_failed(ctx)) onnx_map_file(ctx, paths[OUTPUTS_FILE], &output_bytes);
  return output_bytes;
}

static feed_list split_outputs(onnx_context *ctx, onnx_string bytes, port_list outputs,
                               const onnx_array *const *shapes) {
  feed_list values = {0};
  for (size_t i = 0; i < outputs.count && !onnx_failed(ctx); i++) {
    onnx_array value = *shapes[i];
    size_t size = onnx_array_bytes(&value);
    if (size > bytes.size)
      onnx_fail(ctx, ONNX_ERROR_IO, "the compiled model's outputs are cut off");
    value.data = onnx_alloc(ctx, size, 1);
    if (value.data && bytes.data) {
      memcpy(value.data, bytes.data, size);
      bytes.data += size;
      bytes.size -= size;
    }
    add_feed(ctx, &values, outputs.data[i].name, &value);
  }
  return values;
}

/* Gives the value for each of the ports, in their order. `side` is "input" or "output". */
static feed_list select_values(onnx_context *ctx, const feed_list *values, port_list ports,
                               const char *side) {
  const port_index index = index_ports(ctx, ports_of(values));
  feed_list selected = {0};
  for (size_t i = 0; i < ports.count; i++) {
    const char *name = ports.data[i].name;
    const onnx_feed *found = find_port(&index, onnx_text(name));
    if (!found) {
      onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "there is no value for %s '%s'", side, name);
      break;
    }
    add_feed(ctx, &selected, name, &found->value);
  }
  return selected;
}

const onnx_array **run_compiled(onnx_context *ctx, compiled_target *target, const onnx_model *model,
                                onnx_session *session, const feed_list *feeds, port_list fetches) {
  const feed_list inputs = select_values(ctx, feeds, inputs_of(session), "input");
  if (onnx_failed(ctx)) return NULL;
  require_program(ctx, target, model, ports_of(&inputs));

  /* The session checks the inputs' types, and gives the outputs' shapes. Its values are not used.
   */
  const port_list outputs = outputs_of(session);
  const onnx_array **shapes = run_session(ctx, session, &inputs, outputs);
  if (!shapes) return NULL;
  onnx_string bytes = run_program(ctx, target->paths, ports_of(&inputs), shapes, outputs.count);
  const feed_list values = split_outputs(ctx, bytes, outputs, shapes);

  const feed_list fetched = select_values(ctx, &values, fetches, "output");
  const onnx_array **results = onnx_alloc(ctx, fetched.count, sizeof *results);
  if (!results) return NULL;
  for (size_t i = 0; i < fetched.count; i++) results[i] = &fetched.data[i].value;
  return results;
}

void close_compiled_target(compiled_target *target) {
  if (target->paths) remove_temporary_folder(target->paths[COUNT_OF(file_names)]);
  target->paths = NULL;
  target->shapes = NULL;
}
