/* What the operators for text and for classical machine learning share. Not public. */
#ifndef ONNXC_OPS_ML_H
#define ONNXC_OPS_ML_H

#include "../runtime/family.h"

/* ---- Attributes that are lists (lookup.c) ---- */

/* A missing list is empty. */
ONNX_LINKAGE onnx_ints onnxi_ints_of(const onnx_call *call, const char *name);
ONNX_LINKAGE onnx_floats onnxi_floats_of(const onnx_call *call, const char *name);

/* A list of any type, or a tensor's elements. */
typedef struct {
  int32_t type; /* 0 if there is none */
  size_t count;
  const void *data; /* null for a tensor */
  const onnx_tensor *tensor;
} onnxi_column;

/* The first attribute that has items, of those whose names start with `prefix`. */
ONNX_LINKAGE onnxi_column onnxi_find_column(onnx_call *call, const char *prefix);
/* Memory for what is prepared from attributes: kept where the session keeps any, else workspace. */
ONNX_LINKAGE void *onnxi_prepared_memory(onnx_call *call, size_t count, size_t size);
ONNX_LINKAGE const void *onnxi_prepared(onnx_call *call); /* what onnxi_keep was given, or null */
ONNX_LINKAGE void onnxi_keep(onnx_call *call, void *prepared);
/* The items as `type`, in place or in prepared memory. */
ONNX_LINKAGE const void *onnxi_column_as(onnx_call *call, onnxi_column column, int32_t type);

/* ---- Lookup tables (lookup.c): sorted, so that no choice of keys makes them slow ---- */

typedef struct {
  int32_t type;     /* ONNX_STRING, ONNX_INT64 or ONNX_DOUBLE; NaN equals NaN */
  int last_wins;    /* among equal keys; else the first does */
  size_t count;     /* of keys */
  size_t width;     /* items in a key */
  const void *keys; /* borrowed */
  size_t *order;    /* room for `count` */
} onnxi_lookup;

#define ONNXI_NOT_FOUND ((size_t)-1)
ONNX_LINKAGE int32_t onnxi_lookup_type(int32_t type); /* the type that holds keys of this one */
ONNX_LINKAGE void onnxi_sort_lookup(onnxi_lookup *table);
/* The index of the key made of items[first], items[first + step] and so on. */
ONNX_LINKAGE size_t onnxi_look_up(const onnxi_lookup *table, const void *items, size_t first,
                                  size_t step);

/* ---- For rules (predictors.c). Each gives 0 when the rule should return ---- */

ONNX_LINKAGE int onnxi_needs_outputs(onnx_call *call, size_t count);
/* The rows and the features of an input [N, F] or [F], as far as they are known. */
ONNX_LINKAGE int onnxi_samples(onnx_call *call, size_t index, onnx_size *rows, onnx_size *features);
/* Shapes the labels [N] and the scores [N, width], where 0 is a score for each class. */
ONNX_LINKAGE int onnxi_shape_classifier(onnx_call *call, onnx_size width);

/* ---- Scores (predictors.c) ---- */

enum { POST_NONE, POST_SOFTMAX, POST_LOGISTIC, POST_SOFTMAX_ZERO, POST_PROBIT };
ONNX_LINKAGE int onnxi_post_transform(onnx_call *call);
ONNX_LINKAGE void onnxi_transform_scores(double *scores, size_t count, int transform);
/* Two classes' scores from the second's alone, which is a probability or else a margin. */
ONNX_LINKAGE void onnxi_pair_scores(double *scores, double score, int is_probability,
                                    int transform);
ONNX_LINKAGE onnxi_column onnxi_class_labels(onnx_call *call);
ONNX_LINKAGE void onnxi_put_label(onnx_call *call, onnxi_column labels, size_t row, size_t chosen);

/* ---- Characters (unicode.c) ---- */

/* Takes a character off text that is not empty. A byte that is not UTF-8 gives ONNXI_BAD_CHARACTER.
 */
enum { ONNXI_BAD_CHARACTER = 0x110000 };
ONNX_LINKAGE int32_t onnxi_next_character(onnx_string *text);
ONNX_LINKAGE int32_t onnxi_character_in_case(int32_t character, int upper);
/* Writes at most twice the text's size, and returns how much. Bytes that are not UTF-8 stay. */
ONNX_LINKAGE size_t onnxi_text_in_case(char *to, onnx_string text, int upper);

#endif
