#include "family.h"

OPERATOR(Bernoulli, NULL, NULL, 1, 0, 0)
OPERATOR(Dropout, NULL, NULL, 1, 0, 0)
OPERATOR(Multinomial, NULL, NULL, 1, 0, 0)
OPERATOR(RandomNormal, NULL, NULL, 0, 0, 0)
OPERATOR(RandomNormalLike, NULL, NULL, 1, 0, 0)
OPERATOR(RandomUniform, NULL, NULL, 0, 0, 0)
OPERATOR(RandomUniformLike, NULL, NULL, 1, 0, 0)
