#include "family.h"

OPERATOR(Conv, NULL, NULL, 2, 0, 0)
OPERATOR(ConvInteger, NULL, NULL, 2, 0, 0)
OPERATOR(ConvTranspose, NULL, NULL, 2, 0, 0)
OPERATOR(QLinearConv, NULL, NULL, 8, 0, 0)
