/* onnxc passes. */
#include "command.h"

TEST(the_passes_command_lists_the_passes_and_marks_those_that_are_opt_in) {
  const char *out = CHECK_RUN("passes", "\neliminate_identity ");
  CHECK_HAS(out, "\nfreeze_initializers                   (opt-in) ");
  CHECK_REFUSES("passes more", 2, "passes takes no arguments");
}
