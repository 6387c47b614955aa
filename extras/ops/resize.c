#include "family.h"

OPERATOR(Resize, NULL, NULL, 1, 0, 0)
OPERATOR(Upsample, NULL, NULL, 1, 0, 0)
