#include "family.h"

ML_OPERATOR(TreeEnsemble, NULL, NULL, 1, 0, 0)
ML_OPERATOR(TreeEnsembleClassifier, NULL, NULL, 1, 0, 0)
ML_OPERATOR(TreeEnsembleRegressor, NULL, NULL, 1, 0, 0)
