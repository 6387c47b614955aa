/* Sets of data types, by which a rule says what its operator takes. Not public.
 *
 * A set has a bit for each group of types. A type's group follows from its class and its width, so
 * a type that is added to the core's table joins the right sets by itself. */
#ifndef ONNXC_OPS_TYPE_SETS_H
#define ONNXC_OPS_TYPE_SETS_H

#include "../runtime/family.h"

typedef uint32_t onnxi_type_set;

enum {
  /* The groups of each class of numbers stand in the order of their widths. Packed types are those
   * narrower than a byte. */
  ONNXI_TAKES_PACKED_INT = 1 << 0,
  ONNXI_TAKES_INT8 = 1 << 1,
  ONNXI_TAKES_INT16 = 1 << 2,
  ONNXI_TAKES_INT32 = 1 << 3,
  ONNXI_TAKES_INT64 = 1 << 4,
  ONNXI_TAKES_PACKED_UINT = 1 << 5,
  ONNXI_TAKES_UINT8 = 1 << 6,
  ONNXI_TAKES_UINT16 = 1 << 7,
  ONNXI_TAKES_UINT32 = 1 << 8,
  ONNXI_TAKES_UINT64 = 1 << 9,
  ONNXI_TAKES_PACKED_FLOAT = 1 << 10,
  ONNXI_TAKES_FLOAT8 = 1 << 11,
  ONNXI_TAKES_HALF = 1 << 12, /* These are float16 and bfloat16. */
  ONNXI_TAKES_FLOAT = 1 << 13,
  ONNXI_TAKES_DOUBLE = 1 << 14,
  ONNXI_TAKES_EXPONENT = 1 << 15, /* This is float8e8m0, which holds only powers of two. */
  ONNXI_TAKES_BOOL = 1 << 16,
  ONNXI_TAKES_STRING = 1 << 17,
  ONNXI_TAKES_COMPLEX = 1 << 18,

  ONNXI_TAKES_ALL_TYPES = 2 * ONNXI_TAKES_COMPLEX - 1,
  ONNXI_TAKES_REALS = ONNXI_TAKES_HALF | ONNXI_TAKES_FLOAT | ONNXI_TAKES_DOUBLE,
  ONNXI_TAKES_SIGNED = ONNXI_TAKES_INT8 | ONNXI_TAKES_INT16 | ONNXI_TAKES_INT32 | ONNXI_TAKES_INT64,
  ONNXI_TAKES_UNSIGNED =
      ONNXI_TAKES_UINT8 | ONNXI_TAKES_UINT16 | ONNXI_TAKES_UINT32 | ONNXI_TAKES_UINT64,
  ONNXI_TAKES_INTEGERS = ONNXI_TAKES_SIGNED | ONNXI_TAKES_UNSIGNED,
  ONNXI_TAKES_NUMBERS = ONNXI_TAKES_REALS | ONNXI_TAKES_INTEGERS,
  /* Inference follows the elements of these, through onnxi_out_sizes. */
  ONNXI_TAKES_SIZES = ONNXI_TAKES_INT64 | ONNXI_TAKES_INT32 | ONNXI_TAKES_BOOL
};

/* A number that is no data type is in no set. */
ONNX_LINKAGE int onnxi_type_is_among(int32_t type, onnxi_type_set types);
/* Refuses a type that is known and is not in the set, and then returns 0. */
ONNX_LINKAGE int onnxi_takes_type(onnx_call *call, int32_t type, onnxi_type_set types);

#endif
