/* The onnxc command: its table of commands and options, its help, and parsing its arguments. */
#include "cli.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#endif

typedef struct {
  const char *name, *operands;
  size_t least, most;
  int (*run)(const invocation *);
  const char *summary, *example;
} command_row;

typedef struct {
  const char *commands, *name, *value, *summary; /* `value` is null for a flag */
} option_row;

/* clang-format off */
static const command_row commands[] = {
  {"info", "MODEL", 1, 1, command_info, "Show versions, inputs, outputs, operators and weights",
   "model.onnx --nodes"},
  {"print", "MODEL", 1, 1, command_print, "Print the model in protobuf's text format",
   "model.onnx > model.txt"},
  {"draw", "MODEL", 1, 1, command_draw, "Print the graph as Graphviz DOT",
   "model.onnx | dot -Tsvg > model.svg"},
  {"check", "MODEL", 1, 1, command_check, "Check the model against the rules of ONNX",
   "model.onnx"},
  {"convert", "IN OUT", 2, 2, command_convert, "Decode and encode; move weights; strip notes",
   "model.onnx split.onnx --external-data"},
  {"infer", "IN OUT", 2, 2, command_infer, "Add the types and shapes that follow from the inputs",
   "model.onnx annotated.onnx"},
  {"optimize", "IN OUT", 2, 2, command_optimize, "Rewrite the graph, and show before and after",
   "model.onnx optimized.onnx"},
  {"passes", "", 0, 0, command_passes, "List the passes of optimize", "| grep fuse"},
  {"run", "MODEL", 1, 1, command_run, "Run the model, on random inputs if none are given",
   "model.onnx --input image=cat.npy --output-dir results"},
  {"test", "DIR...", 1, (size_t)-1, command_test, "Run case folders, or folders of them, and compare",
   "backend/test/data/node"},
  {"embed", "MODEL", 1, 1, command_embed, "Print C source that holds the model, for firmware",
   "model.onnx > model.c"},
};

static const option_row options[] = {
  {"info", "--nodes", NULL, "List the nodes too"},
  {"info", "--json", NULL, "Print JSON"},
  {"check", "--full", NULL, "Check types and shapes too"},
  {"convert", "--external-data", NULL, "Move tensors of 1 KiB or more to OUT.data"},
  {"convert", "--inline-data", NULL, "Move external data into the model"},
  {"convert", "--strip", NULL, "Drop doc strings and the nodes' metadata"},
  {"optimize", "--passes", "A,B", "Run exactly these passes"},
  {"optimize", "--add", "A,B", "Run these too"},
  {"optimize", "--skip", "A,B", "Leave these out"},
  {"optimize", "--input-shape", "NAME=1,3,8", "Fix the shape of an input"},
  {"optimize", "--max-growth", "BYTES", "What folding one node may add; the default is 16384"},
  {"optimize", "--verify", NULL, "Run before and after; write nothing if they differ"},
  {"optimize", "--data", "DIR", "Verify on this test data set, and not on random inputs"},
  {"run", "--data", "DIR", "Read input_0.pb and so on from a test data set"},
  {"run", "--input", "NAME=FILE", "Read a value from a .npy or .pb file"},
  {"run", "--input-shape", "NAME=1,3,8", "The shape of a random input"},
  {"run", "--output", "NAME", "Compute this value, and not the graph's outputs"},
  {"run", "--output-dir", "DIR", "Write the outputs to files, and not to the terminal"},
  {"run", "--format", "npy|pb", "As NAME.npy, the default, or as output_K.pb"},
  {"run test", "--target", "T", "cpu, the default, or static"},
  {"run", "--threads", "N", "The default is 1"},
  {"run", "--repeat", "N", "Run N times, and report the latency"},
  {"run", "--profile", NULL, "Show the time by operator, and the slowest nodes"},
  {"run", "--max-iterations", "N", "Of all loops together; the default is 10 million"},
  {"test", "--rtol", "R", "Relative tolerance: data.json's, or 0.001"},
  {"test", "--atol", "A", "Absolute tolerance: data.json's, or 1e-7"},
  {"test", "--share", "S", "Also S times the largest value; 0.001 with several nodes"},
  {"embed", "--name", "NAME", "The prefix of the C names; the default is model"},
  {"check convert infer optimize run test embed", "--trust-links", NULL,
   "Follow links to external data, as in a Hugging Face cache"},
};
/* clang-format on */

#define COUNT(table) (sizeof(table) / sizeof *(table))

static void vnotice(const char *prefix, const char *format, va_list args) {
  char text[1024];
  onnx_vformat(text, sizeof text, format, args);
  (void)fflush(stdout);
  (void)fprintf(stderr, "onnxc: %s%s\n", prefix, text);
}

void notice(const char *format, ...) {
  va_list args;
  va_start(args, format);
  vnotice("note: ", format, args);
  va_end(args);
}

int usage_error(const invocation *call, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vnotice("", format, args);
  va_end(args);
  (void)fprintf(stderr, "Try 'onnxc %s%s--help'.\n", call->command, *call->command ? " " : "");
  onnx_clear(call->ctx);
  return EXIT_USAGE;
}

const char *next_option(const invocation *call, const char *name, size_t *index) {
  while (*index < call->option_count)
    if (!strcmp(call->options[2 * (*index)++], name)) return call->options[2 * *index - 1];
  return NULL;
}

const char *option(const invocation *call, const char *name) {
  const char *last = NULL, *value;
  for (size_t i = 0; (value = next_option(call, name, &i)) != NULL;) last = value;
  return last;
}

static int help(FILE *file) {
  (void)fputs("Usage: onnxc COMMAND [ARGUMENTS]\n\nCommands:\n", file);
  for (size_t i = 0; i < COUNT(commands); i++)
    (void)fprintf(file, "  %-8s %-7s %s\n", commands[i].name, commands[i].operands,
                  commands[i].summary);
  (void)fputs("\n'-' is standard input or output. Exit status: 0 done, 1 failed, 2 wrong usage.\n"
              "'onnxc COMMAND --help' shows a command's options, 'onnxc --version' the version.\n"
              "\nExample:\n  onnxc optimize model.onnx optimized.onnx\n",
              file);
  return file == stdout ? EXIT_OK : EXIT_USAGE;
}

static int command_help(const command_row *command) {
  const char *heading = "\nOptions:\n";
  printf("Usage: onnxc %s %s\n\n%s.\n", command->name, command->operands, command->summary);
  for (const option_row *row = options; row < options + COUNT(options); row++) {
    if (!strstr(row->commands, command->name)) continue;
    printf("%s  %s %-*s %s\n", heading, row->name, 25 - (int)strlen(row->name),
           row->value ? row->value : "", row->summary);
    heading = "";
  }
  printf("\nExample:\n  onnxc %s %s\n", command->name, command->example);
  return EXIT_OK;
}

static int is_help(const char *word) { return !strcmp(word, "--help") || !strcmp(word, "-h"); }

static int parse_and_run(invocation *call, const command_row *command, char **args) {
  int only_operands = 0;
  call->command = command->name;
  for (char *arg; (arg = *args++) != NULL;) {
    size_t length = strcspn(arg, "=");
    const option_row *row = options;
    if (only_operands || arg[0] != '-' || !arg[1]) {
      call->words[call->word_count++] = arg;
      continue;
    }
    if (is_help(arg)) return command_help(command);
    if ((only_operands = !strcmp(arg, "--")) != 0) continue;
    while (row < options + COUNT(options) &&
           !(strstr(row->commands, command->name) && strlen(row->name) == length &&
             !strncmp(row->name, arg, length)))
      row++;
    if (row == options + COUNT(options))
      return usage_error(call, "%s has no option %s", command->name, arg);
    if (!row->value && arg[length]) return usage_error(call, "%s takes no value", row->name);
    if (row->value && !arg[length] && !*args)
      return usage_error(call, "%s needs %s", row->name, row->value);
    /* As from an unset variable. An empty list of passes is a list. */
    if (row->value && !*(arg[length] ? arg + length + 1 : *args) && strcmp(row->value, "A,B") != 0)
      return usage_error(call, "%s needs %s, which is empty", row->name, row->value);
    call->options[2 * call->option_count] = row->name;
    call->options[2 * call->option_count++ + 1] = !row->value   ? ""
                                                  : arg[length] ? arg + length + 1
                                                                : *args++;
  }
  if (call->word_count < command->least || call->word_count > command->most)
    return usage_error(call, "%s takes %s", command->name,
                       command->most ? command->operands : "no arguments");
  return command->run(call);
}

static int dispatch(invocation *call, char **args) {
  if (!*args) return help(stderr);
  int wants_help = is_help(*args) || !strcmp(*args, "help");
  if (wants_help && !*++args) return help(stdout);
  if (!strcmp(*args, "--version")) return puts("onnxc " ONNXC_VERSION) < 0;
  for (const command_row *command = commands; command < commands + COUNT(commands); command++)
    if (!strcmp(*args, command->name))
      return wants_help ? command_help(command) : parse_and_run(call, command, args + 1);
  return usage_error(call, "there is no command '%s'", *args);
}

#ifdef _WIN32
static char **utf8_arguments(onnx_context *ctx, int *count) {
  wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), count);
  char **args = onnx_alloc(ctx, (size_t)*count + 1, sizeof *args);
  for (int i = 0; wide && args && i < *count; i++) {
    int size = WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL);
    args[i] = onnx_alloc(ctx, (size_t)size, 1);
    if (args[i]) WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, args[i], size, NULL, NULL);
  }
  return args;
}
#endif

int main(int argc, char **argv) {
  const onnx_options memory = {.allocate = allocate_pages, .block_size = 8 << 20};
  invocation call = {onnx_create(&memory), "", NULL, 0, NULL, 0};
#ifdef _WIN32
  argv = utf8_arguments(call.ctx, &argc);
#endif
#ifdef SIGXFSZ
  (void)signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error like a full disk */
#endif
  call.words = onnx_alloc(call.ctx, (size_t)argc, sizeof *call.words);
  call.options = onnx_alloc(call.ctx, 2 * (size_t)argc, sizeof *call.options);
  /* A command is one operation, so that the first failure within it sticks. */
  size_t mark = onnx_begin(call.ctx);
  int status = call.options && argc ? dispatch(&call, argv + 1) : EXIT_FAILED;
  if (fflush(stdout) || ferror(stdout))
    onnx_fail(call.ctx, ONNX_ERROR_IO, "cannot write to standard output");
  if (onnx_end(call.ctx, mark)) {
    (void)fprintf(stderr, "onnxc: %s\n", onnx_message(call.ctx));
    status = EXIT_FAILED;
  }
  onnx_destroy(call.ctx);
  return status;
}
