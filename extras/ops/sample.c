#include "family.h"

OPERATOR(AffineGrid, NULL, NULL, 2, 0, 0)
OPERATOR(DeformConv, NULL, NULL, 3, 0, 0)
OPERATOR(GridSample, NULL, NULL, 2, 0, 0)
OPERATOR(ImageDecoder, NULL, NULL, 1, 0, 0)
OPERATOR(MaxRoiPool, NULL, NULL, 2, 0, 0)
OPERATOR(NonMaxSuppression, NULL, NULL, 2, 0, 0)
OPERATOR(RoiAlign, NULL, NULL, 3, 0, 0)
