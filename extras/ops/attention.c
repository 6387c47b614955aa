#include "family.h"

OPERATOR(Attention, NULL, NULL, 3, 0, 0)
OPERATOR(RotaryEmbedding, NULL, NULL, 3, 0, 0)
