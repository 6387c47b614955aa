#include "family.h"

OPERATOR(Gemm, NULL, NULL, 2, 0, 0)
OPERATOR(MatMul, NULL, NULL, 2, 0, 0)
OPERATOR(MatMulInteger, NULL, NULL, 2, 0, 0)
OPERATOR(QLinearMatMul, NULL, NULL, 8, 0, 0)
