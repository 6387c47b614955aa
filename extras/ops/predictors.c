#include "family.h"

ML_OPERATOR(LinearClassifier, NULL, NULL, 1, 0, 0)
ML_OPERATOR(LinearRegressor, NULL, NULL, 1, 0, 0)
ML_OPERATOR(SVMClassifier, NULL, NULL, 1, 0, 0)
ML_OPERATOR(SVMRegressor, NULL, NULL, 1, 0, 0)
