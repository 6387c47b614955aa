#include "family.h"

OPERATOR(TopK, NULL, NULL, 1, 0, 0)
OPERATOR(Unique, NULL, NULL, 1, 0, 0)
