/* Turning a forest into the tables that generated code walks. Not public. */
#ifndef ONNXC_COMPILE_FOREST_TABLES_H
#define ONNXC_COMPILE_FOREST_TABLES_H

#include "../../ops/ml/forest.h"
#include "../compiler.h"

/* A branch holds its feature in 16 bits, and the start of its set of members in a float. */
enum { ONNXI_MAX_TREE_FEATURES = 1 << 16, ONNXI_MAX_TREE_MEMBERS = 1 << 24 };

/* Puts the forest in flash, and sets the tables of `params` and their counts. */
ONNX_LINKAGE void onnxi_flash_forest(onnxi_compiler *compiler, const onnxi_forest *forest,
                                     onnxi_trees_params *params);

#endif
