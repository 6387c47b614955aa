/* The twins of the kernels, which record a call as a layer. Not public.
 * Written by tools/kernel_text.py from extras/ops/kernels: do not edit. */
/* clang-format off */
#ifndef ONNXC_KERNEL_TEXT_H
#define ONNXC_KERNEL_TEXT_H

#include "compiler.h"


#endif
/* clang-format on */
