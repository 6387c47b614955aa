#include "family.h"

OPERATOR(AveragePool, NULL, NULL, 1, 0, 0)
OPERATOR(Col2Im, NULL, NULL, 3, 0, 0)
OPERATOR(GlobalAveragePool, NULL, NULL, 1, 0, 0)
OPERATOR(GlobalLpPool, NULL, NULL, 1, 0, 0)
OPERATOR(GlobalMaxPool, NULL, NULL, 1, 0, 0)
OPERATOR(LpPool, NULL, NULL, 1, 0, 0)
OPERATOR(MaxPool, NULL, NULL, 1, 0, 0)
OPERATOR(MaxUnpool, NULL, NULL, 2, 0, 0)
