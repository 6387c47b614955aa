/* Holds the tests to the command's help. It relies on running after the tests in test/cli. */
#include "command.h"

enum { MAX_WORD = 40 };

/* The help indents each row of a list by two spaces. This copies the first word of the row after
 * `*line` and moves on to that row. It returns 0 at the end of the list. */
static int next_row(const char **line, char word[MAX_WORD]) {
  const char *end = strchr(*line, '\n');
  if (!end || strncmp(end, "\n  ", 3) != 0) return 0;
  *line = end + 3;
  snprintf(word, MAX_WORD, "%.*s", (int)strcspn(*line, " \n"), *line);
  return 1;
}

/* Returns the number of the command's options. */
static size_t check_options_of(onnx_context *ctx, const char *command) {
  char arguments[2 * MAX_WORD];
  snprintf(arguments, sizeof arguments, "help %s", command);
  const char *line = strstr(CHECK_RUN(arguments, "Usage: onnxc"), "Options:");
  if (!line) return 0;
  size_t count = 0;
  char option[MAX_WORD];
  while (next_row(&line, option)) {
    check(__FILE__, __LINE__, was_option_used(command, option), "no test runs onnxc %s %s", command,
          option);
    count++;
  }
  return count;
}

TEST(whole_suite_uses_every_option_of_every_command) {
  const char *line = strstr(CHECK_RUN("--help", "Commands:"), "Commands:");
  REQUIRE(line);
  size_t option_count = 0;
  char command[MAX_WORD];
  while (next_row(&line, command)) option_count += check_options_of(ctx, command);
  CHECK(option_count > 0);
}
