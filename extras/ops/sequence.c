#include "family.h"

OPERATOR(ConcatFromSequence, NULL, NULL, 1, 0, 0)
OPERATOR(Optional, NULL, NULL, 0, 0, 0)
OPERATOR(OptionalGetElement, NULL, NULL, 1, 0, 0)
OPERATOR(OptionalHasElement, NULL, NULL, 0, 0, 0)
OPERATOR(SequenceAt, NULL, NULL, 2, 0, 0)
OPERATOR(SequenceConstruct, NULL, NULL, 1, 0, 0)
OPERATOR(SequenceEmpty, NULL, NULL, 0, 0, 0)
OPERATOR(SequenceErase, NULL, NULL, 1, 0, 0)
OPERATOR(SequenceInsert, NULL, NULL, 2, 0, 0)
OPERATOR(SequenceLength, NULL, NULL, 1, 0, 0)
OPERATOR(SplitToSequence, NULL, NULL, 1, 0, 0)
