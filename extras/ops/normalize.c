#include "family.h"

OPERATOR(BatchNormalization, NULL, NULL, 5, 0, 0)
OPERATOR(GroupNormalization, NULL, NULL, 3, 0, 0)
OPERATOR(Hardmax, NULL, NULL, 1, 0, 0)
OPERATOR(InstanceNormalization, NULL, NULL, 3, 0, 0)
OPERATOR(LayerNormalization, NULL, NULL, 2, 0, 0)
OPERATOR(LogSoftmax, NULL, NULL, 1, 0, 0)
OPERATOR(LpNormalization, NULL, NULL, 1, 0, 0)
OPERATOR(LRN, NULL, NULL, 1, 0, 0)
OPERATOR(MeanVarianceNormalization, NULL, NULL, 1, 0, 0)
OPERATOR(RMSNormalization, NULL, NULL, 2, 0, 0)
OPERATOR(Softmax, NULL, NULL, 1, 0, 0)
