#include "family.h"

OPERATOR(DequantizeLinear, NULL, NULL, 2, 0, 0)
OPERATOR(DynamicQuantizeLinear, NULL, NULL, 1, 0, 0)
OPERATOR(QuantizeLinear, NULL, NULL, 2, 0, 0)
