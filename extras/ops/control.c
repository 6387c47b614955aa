#include "family.h"

OPERATOR(If, NULL, NULL, 1, 0, 0)
OPERATOR(Loop, NULL, NULL, 2, 0, 0)
OPERATOR(Scan, NULL, NULL, 1, 0, 0)
OPERATOR(SequenceMap, NULL, NULL, 1, 0, 0)
