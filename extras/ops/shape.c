#include "family.h"

OPERATOR(Constant, NULL, NULL, 0, 0, 0)
OPERATOR(ConstantOfShape, NULL, NULL, 1, 0, 0)
OPERATOR(EyeLike, NULL, NULL, 1, 0, 0)
OPERATOR(Flatten, NULL, NULL, 1, 0, 0)
OPERATOR(Identity, NULL, NULL, 1, 0, 0)
OPERATOR(Range, NULL, NULL, 3, 0, 0)
OPERATOR(Reshape, NULL, NULL, 1, 0, 0)
OPERATOR(Shape, NULL, NULL, 1, 0, 0)
OPERATOR(Size, NULL, NULL, 1, 0, 0)
OPERATOR(Squeeze, NULL, NULL, 1, 0, 0)
OPERATOR(Unsqueeze, NULL, NULL, 1, 0, 0)
