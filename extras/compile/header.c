/* Writes NAME.h: the size of the arena, the functions, and what is known of each input and output.
 */
#include "writer.h"

/* The inputs or the outputs, and how the header spells them. */
typedef struct {
  const onnxi_ports *ports;
  const char *word;
  const char *qualifier;
} port_side;

int onnxi_has_states(const onnxi_compiler *compiler) {
  for (size_t i = 0; i < compiler->inputs.count; i++) {
    if (compiler->inputs.data[i].is_state) return 1;
  }
  return 0;
}

static void put_port_dims(onnxi_text *text, const onnx_array *shape) {
  for (int32_t axis = 0; axis < shape->rank; axis++) {
    onnxi_putf(text, "%s%lld", axis ? ", " : "", (long long)shape->dims[axis]);
  }
}

static void put_port_comment(onnxi_text *text, const port_side *side, const onnxi_port *port) {
  onnxi_putf(text, "/* The %s \"", side->word);
  onnxi_put_comment_name(text, port->name);
  onnxi_putf(text, "\": %s[", onnx_data_type_name(port->shape.type));
  put_port_dims(text, &port->shape);
  onnxi_putf(text, "].");
  if (port->is_state) onnxi_putf(text, "\n * It is a state, which each run sets for the next.");
  if (port->is_quantized) {
    onnxi_putf(text, "\n * An element q stands for (q - ZERO_POINT) * SCALE.");
  }
  onnxi_putf(text, " */\n");
}

/* No suffix ends with another one, so the macros of ports with different names differ. */
static void put_port_macros(onnxi_text *text, const char *stem, const onnxi_port *port,
                            size_t index) {
  const onnx_array *shape = &port->shape;
  onnxi_putf(text, "#define %s_INDEX %llu\n", stem, (unsigned long long)index);
  onnxi_putf(text, "#define %s_RANK %d\n", stem, (int)shape->rank);
  if (shape->rank) {
    onnxi_putf(text, "#define %s_SHAPE {", stem);
    put_port_dims(text, shape);
    onnxi_putf(text, "}\n");
  }
  onnxi_putf(text, "#define %s_COUNT %lld\n", stem, (long long)onnx_array_count(shape));
  onnxi_putf(text, "#define %s_BYTES %llu\n", stem, (unsigned long long)onnx_array_bytes(shape));
  if (!port->is_quantized) return;
  onnxi_putf(text, "#define %s_SCALE ", stem);
  onnxi_put_number(text, ONNXI_C_REAL, sizeof(float), &port->quantization.scale);
  onnxi_putf(text, "\n#define %s_ZERO_POINT (%ld)\n", stem, (long)port->quantization.zero_point);
}

static void put_ports(const onnxi_compiler *compiler, onnxi_text *text, const port_side *side) {
  onnx_map taken;
  memset(&taken, 0, sizeof taken);
  for (size_t i = 0; i < side->ports->count; i++) {
    const onnxi_port *port = &side->ports->data[i];
    onnxi_text wanted = onnxi_empty_text(compiler->ctx);
    onnxi_putf(&wanted, "%s_%s_", compiler->name, side->word);
    onnxi_put_identifier(&wanted, port->name);
    const char *accessor = onnxi_claim_identifier(&taken, &wanted);
    const char *type = onnxi_c_type_of(port->shape.type)->name;
    put_port_comment(text, side, port);
    put_port_macros(text, onnxi_upper_case(compiler->ctx, accessor), port, i);
    onnxi_putf(text, "static inline %s%s *%s(void *arena) {\n", side->qualifier, type, accessor);
    onnxi_putf(text, "  return (%s%s *)%s_%s(arena, %llu);\n}\n\n", side->qualifier, type,
               compiler->name, side->word, (unsigned long long)i);
  }
}

static void put_header_opening(const onnxi_compiler *compiler, onnxi_text *text) {
  const char *name = compiler->name;
  const char *upper = onnxi_upper_case(compiler->ctx, name);
  onnxi_putf(text,
             "/* A model as C, written by onnxc compile. Build %s.c with your program.\n *\n"
             " * All that the model writes lies in one arena of %s_ARENA_SIZE bytes, which you\n"
             " * provide and align to %d. Write the inputs, call %s_run, and read the outputs.\n"
             " * A run may overwrite its inputs, and writing an input may overwrite the outputs.\n",
             name, upper, ONNXI_ARENA_ALIGNMENT, name);
  if (onnxi_has_states(compiler)) {
    onnxi_putf(text, " * The arena holds the states between runs: call %s_reset first. */\n", name);
  } else {
    onnxi_putf(text, " * The arena needs no initial content, and holds nothing between runs. */\n");
  }
  onnxi_putf(text, "#ifndef ONNXC_COMPILED_%s_H\n#define ONNXC_COMPILED_%s_H\n\n", name, name);
  onnxi_putf(text, "#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
  onnxi_putf(text, "#define %s_ARENA_SIZE %llu\n", upper, (unsigned long long)compiler->arena_size);
  onnxi_putf(text, "#define %s_ARENA_ALIGNMENT %d\n", upper, ONNXI_ARENA_ALIGNMENT);
  onnxi_putf(text, "#define %s_INPUT_COUNT %u\n", upper, (unsigned)compiler->inputs.count);
  onnxi_putf(text, "#define %s_OUTPUT_COUNT %u\n\n", upper, (unsigned)compiler->outputs.count);
}

static void put_header_prototypes(const onnxi_compiler *compiler, onnxi_text *text) {
  const char *name = compiler->name;
  onnxi_putf(text,
             "/* These give where to write an input before each run, and where to read an output\n"
             " * after it. They give null for an index that is out of range. */\n"
             "void *%s_input(void *arena, int index);\n"
             "const void *%s_output(void *arena, int index);\n"
             "/* Returns 0, or nonzero if an index in the data is out of range. */\n"
             "int %s_run(void *arena);\n",
             name, name, name);
  if (onnxi_has_states(compiler)) {
    onnxi_putf(text, "/* Sets the states to zero. */\nvoid %s_reset(void *arena);\n", name);
  }
  onnxi_putf(text, "\n");
}

onnx_string onnxi_write_header(onnxi_compiler *compiler) {
  const port_side inputs = {&compiler->inputs, "input", ""};
  const port_side outputs = {&compiler->outputs, "output", "const "};
  onnxi_text text = onnxi_empty_text(compiler->ctx);
  put_header_opening(compiler, &text);
  put_header_prototypes(compiler, &text);
  put_ports(compiler, &text, &inputs);
  put_ports(compiler, &text, &outputs);
  onnxi_putf(&text, "#ifdef __cplusplus\n}\n#endif\n#endif\n");
  return onnxi_join_texts(compiler->ctx, &text, 1);
}
