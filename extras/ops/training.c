#include "family.h"

OPERATOR(NegativeLogLikelihoodLoss, NULL, NULL, 2, 0, 0)
OPERATOR(SoftmaxCrossEntropyLoss, NULL, NULL, 2, 0, 0)
TRAINING_OPERATOR(Adagrad, NULL, NULL, 3, 0, 0)
TRAINING_OPERATOR(Adam, NULL, NULL, 3, 0, 0)
TRAINING_OPERATOR(Momentum, NULL, NULL, 3, 0, 0)
