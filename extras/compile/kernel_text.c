/* The kernels that generated code can carry, in the tables of writer.h.
 * Written by tools/kernel_text.py from extras/ops/kernels: do not edit. */
/* clang-format off */
#include "kernel_text.h"
#include "writer.h"

#include <math.h>

static const char *const carried_headers[] = {
  "math.h",
  "stddef.h",
  "stdint.h",
  "string.h",
  NULL};

static const char *const carried_lines[] = {
  NULL};

static const uint16_t carried_needs[] = {
  0};

static const onnxi_c_definition carried_definitions[] = {
  {NULL, 0, 0, 0, 0, 0}};

static const onnxi_c_member carried_members[] = {
  {NULL, 0, 0}};

static const onnxi_c_type carried_types[] = {
  {NULL, ONNXI_C_VOID, 0, 0, 0, 0, 0}};

static const onnxi_c_kernel carried_kernels[] = {
  {NULL, 0, 0, 0, 0}};

static const onnxi_c_function carried_functions[] = {
  {NULL, NULL, 0}};

const onnxi_kernel_tables *onnxi_carried(void) {
  static const onnxi_kernel_tables tables = {
    carried_headers, carried_lines, carried_needs, carried_definitions, 0,
    carried_members, carried_types, carried_kernels, carried_functions};
  return &tables;
}

/* clang-format on */
