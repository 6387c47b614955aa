/* Lowers no node yet. */
#include "../compiler.h"

int onnxi_lower_integer_math(onnxi_compiler *compiler, const onnxi_step *step) {
  (void)compiler;
  (void)step;
  return 0;
}
