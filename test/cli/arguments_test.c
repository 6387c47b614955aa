/* How the command chooses a subcommand and parses its arguments. */
#include "command.h"

TEST(the_command_explains_itself) {
  CHECK_RUN("--version", "onnxc " ONNXC_VERSION "\n");
  CHECK_RUN("--help", "  convert ");
  CHECK_RUN("convert --help", "--external-data");
  CHECK_RUN("help draw", "Example:\n  onnxc draw ");
}

TEST(wrong_usage_of_the_command_exits_with_2) {
  CHECK_REFUSES("", 2, "Usage: onnxc COMMAND");
  CHECK_REFUSES("polish", 2, "there is no command 'polish'");
  CHECK_REFUSES("info", 2, "info takes MODEL");
  CHECK_REFUSES("convert a b c", 2, "Try 'onnxc convert --help'");
  CHECK_REFUSES("print a --nodes", 2, "print has no option --nodes");
  CHECK_REFUSES("info a --json=1", 2, "--json takes no value");
  CHECK_REFUSES("optimize a b --passes", 2, "--passes needs");
  CHECK_REFUSES("run a --output-dir ''", 2, "--output-dir needs DIR");
}

TEST(the_command_takes_only_operands_after_two_dashes) {
  CHECK_REFUSES("check -- --absent", 1, "cannot open --absent");
}
