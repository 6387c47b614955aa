/* Attributes that are long lists, and the lookup tables that are prepared from them. The operators
 * for classical machine learning and for text share these. Not public. */
#ifndef ONNXC_OPS_LOOKUP_H
#define ONNXC_OPS_LOOKUP_H

#include "../runtime/family.h"

/* For rules. Refuses a node that leaves out one of its first `count` outputs, and then gives 0. */
ONNX_LINKAGE int onnxi_needs_outputs(onnx_call *call, size_t count);

/* ---- Attributes that are lists ---- */

/* A missing list is empty. */
ONNX_LINKAGE onnx_ints onnxi_ints_of(const onnx_call *call, const char *name);
ONNX_LINKAGE onnx_floats onnxi_floats_of(const onnx_call *call, const char *name);

/* A column is a list of any type, or the elements of a tensor. */
typedef struct {
  int32_t type; /* It is 0 if there is no such attribute. */
  size_t count;
  const void *data; /* It is null for a tensor. */
  const onnx_tensor *tensor;
} onnxi_column;

/* Gives the first attribute that has items, among those whose names start with `prefix`. */
ONNX_LINKAGE onnxi_column onnxi_find_column(onnx_call *call, const char *prefix);
/* Gives the items as `type`, in place or in prepared memory. */
ONNX_LINKAGE const void *onnxi_column_as(onnx_call *call, onnxi_column column, int32_t type);

/* ---- What a kernel prepares from its attributes ---- */

/* This memory lasts from run to run where the session keeps any. Otherwise it is workspace. */
ONNX_LINKAGE void *onnxi_prepared_memory(onnx_call *call, size_t count, size_t size);
/* onnxi_prepared gives what an earlier run passed to onnxi_keep, or null. */
ONNX_LINKAGE void onnxi_keep(onnx_call *call, void *prepared);
ONNX_LINKAGE const void *onnxi_prepared(onnx_call *call);

/* ---- Lookup tables ----
 * They are sorted rather than hashed, so that no choice of keys makes them slow. */

typedef struct {
  int32_t type;     /* ONNX_STRING, ONNX_INT64 or ONNX_DOUBLE. NaN equals NaN. */
  int last_wins;    /* Whether the last of equal keys is found, and not the first. */
  size_t count;     /* The number of keys. */
  size_t width;     /* The number of items in a key. */
  const void *keys; /* They are borrowed. */
  size_t *order;    /* It has `count` places, which onnxi_sort_lookup fills. */
} onnxi_lookup;

#define ONNXI_NOT_FOUND ((size_t)-1)

/* Gives the type in which a table holds keys of the given type. */
ONNX_LINKAGE int32_t onnxi_lookup_type(int32_t type);
/* Describes a table whose keys have one item each, and in which the first of equal keys wins. */
ONNX_LINKAGE onnxi_lookup onnxi_make_lookup(int32_t type, const void *keys, size_t count,
                                            void *order);
ONNX_LINKAGE void onnxi_sort_lookup(onnxi_lookup *table);
/* Gives the index of the key that is made of items[first], items[first + step] and so on. */
ONNX_LINKAGE size_t onnxi_look_up(const onnxi_lookup *table, const void *items, size_t first,
                                  size_t step);

#endif
