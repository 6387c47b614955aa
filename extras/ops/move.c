#include "family.h"

OPERATOR(CenterCropPad, NULL, NULL, 2, 0, 0)
OPERATOR(Concat, NULL, NULL, 1, 0, 0)
OPERATOR(DepthToSpace, NULL, NULL, 1, 0, 0)
OPERATOR(Expand, NULL, NULL, 2, 0, 0)
OPERATOR(Pad, NULL, NULL, 1, 0, 0)
OPERATOR(ReverseSequence, NULL, NULL, 2, 0, 0)
OPERATOR(Slice, NULL, NULL, 1, 0, 0)
OPERATOR(SpaceToDepth, NULL, NULL, 1, 0, 0)
OPERATOR(Split, NULL, NULL, 1, 0, 0)
OPERATOR(Tile, NULL, NULL, 2, 0, 0)
OPERATOR(Transpose, NULL, NULL, 1, 0, 0)
OPERATOR(Trilu, NULL, NULL, 1, 0, 0)
