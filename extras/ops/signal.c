#include "family.h"

OPERATOR(BlackmanWindow, NULL, NULL, 1, 0, 0)
OPERATOR(DFT, NULL, NULL, 1, 0, 0)
OPERATOR(HammingWindow, NULL, NULL, 1, 0, 0)
OPERATOR(HannWindow, NULL, NULL, 1, 0, 0)
OPERATOR(MelWeightMatrix, NULL, NULL, 5, 0, 0)
OPERATOR(STFT, NULL, NULL, 2, 0, 0)
