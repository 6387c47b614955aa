#include "family.h"

OPERATOR(RegexFullMatch, NULL, NULL, 1, 0, 0)
OPERATOR(StringConcat, NULL, NULL, 2, 0, 0)
OPERATOR(StringNormalizer, NULL, NULL, 1, 0, 0)
OPERATOR(StringSplit, NULL, NULL, 1, 0, 0)
OPERATOR(TfIdfVectorizer, NULL, NULL, 1, 0, 0)
