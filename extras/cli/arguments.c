/* Sorts a command's arguments into operands and options, and refuses wrong usage. */
#include "cli.h"

#include <string.h>

int is_help_option(const char *argument) {
  return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

/* A lone "-" is an operand: it stands for standard input or output. */
static int looks_like_option(const char *argument) {
  return argument[0] == '-' && argument[1] != '\0';
}

static const option_spec *find_option(const command_spec *command, const char *argument) {
  const onnx_string name = {argument, strcspn(argument, "=")};
  for (size_t i = 0; i < command->option_count; i++) {
    if (onnx_is(name, command->options[i].name)) return &command->options[i];
  }
  return NULL;
}

/* Parses --name, --name=VALUE or --name VALUE at `*index`, which it leaves at the last argument
 * that it used. Returns EXIT_OK or EXIT_USAGE. */
static int parse_option(invocation *call, const command_spec *command, char **arguments,
                        size_t *index) {
  const char *argument = arguments[*index];
  const option_spec *spec = find_option(command, argument);
  if (!spec) return usage_error(call, "%s has no option %s", command->name, argument);

  const char *equals = strchr(argument, '=');
  if (equals && !spec->value_name) return usage_error(call, "%s takes no value", spec->name);
  const char *value = "";
  if (equals) {
    value = equals + 1;
  } else if (spec->value_name) {
    *index += 1;
    value = arguments[*index];
    if (!value) return usage_error(call, "%s needs %s", spec->name, spec->value_name);
  }

  /* An empty value most likely comes from a shell variable that is not set. */
  int may_be_empty = !spec->value_name || strcmp(spec->value_name, LIST_VALUE) == 0;
  if (value[0] == '\0' && !may_be_empty) {
    return usage_error(call, "%s needs %s, which is empty", spec->name, spec->value_name);
  }
  call->options[call->option_count++] = (given_option){spec->name, value};
  return EXIT_OK;
}

int parse_and_run(invocation *call, const command_spec *command, char **arguments) {
  int options_ended = 0;
  call->command = command->name;
  for (size_t i = 0; arguments[i]; i++) {
    const char *argument = arguments[i];
    if (options_ended || !looks_like_option(argument)) {
      call->operands[call->operand_count++] = argument;
    } else if (is_help_option(argument)) {
      print_command_help(command);
      return EXIT_OK;
    } else if (strcmp(argument, "--") == 0) {
      options_ended = 1;
    } else if (parse_option(call, command, arguments, &i) != EXIT_OK) {
      return EXIT_USAGE;
    }
  }
  if (call->operand_count < command->min_operands || call->operand_count > command->max_operands) {
    const char *wanted = command->max_operands ? command->operands : "no arguments";
    return usage_error(call, "%s takes %s", command->name, wanted);
  }
  return command->run(call);
}
