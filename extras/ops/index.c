#include "family.h"

OPERATOR(Compress, NULL, NULL, 2, 0, 0)
OPERATOR(Gather, NULL, NULL, 2, 0, 0)
OPERATOR(GatherElements, NULL, NULL, 2, 0, 0)
OPERATOR(GatherND, NULL, NULL, 2, 0, 0)
OPERATOR(NonZero, NULL, NULL, 1, 0, 0)
OPERATOR(OneHot, NULL, NULL, 3, 0, 0)
OPERATOR(Scatter, NULL, NULL, 3, 0, 0)
OPERATOR(ScatterElements, NULL, NULL, 3, 0, 0)
OPERATOR(ScatterND, NULL, NULL, 3, 0, 0)
OPERATOR(TensorScatter, NULL, NULL, 2, 0, 0)
