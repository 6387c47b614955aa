#include "family.h"

OPERATOR(Det, NULL, NULL, 1, 0, 0)
OPERATOR(Einsum, NULL, NULL, 1, 0, 0)
