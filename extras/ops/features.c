#include "family.h"

ML_OPERATOR(ArrayFeatureExtractor, NULL, NULL, 2, 0, 0)
ML_OPERATOR(Binarizer, NULL, NULL, 1, 0, 0)
ML_OPERATOR(CastMap, NULL, NULL, 1, 0, 0)
ML_OPERATOR(CategoryMapper, NULL, NULL, 1, 0, 0)
ML_OPERATOR(DictVectorizer, NULL, NULL, 1, 0, 0)
ML_OPERATOR(FeatureVectorizer, NULL, NULL, 1, 0, 0)
ML_OPERATOR(Imputer, NULL, NULL, 1, 0, 0)
ML_OPERATOR(LabelEncoder, NULL, NULL, 1, 0, 0)
ML_OPERATOR(Normalizer, NULL, NULL, 1, 0, 0)
ML_OPERATOR(OneHotEncoder, NULL, NULL, 1, 0, 0)
ML_OPERATOR(Scaler, NULL, NULL, 1, 0, 0)
ML_OPERATOR(ZipMap, NULL, NULL, 1, 0, 0)
