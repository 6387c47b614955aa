#include "family.h"

OPERATOR(BitCast, NULL, NULL, 1, 0, 0)
OPERATOR(Cast, NULL, NULL, 1, 0, 0)
OPERATOR(CastLike, NULL, NULL, 2, 0, 0)
