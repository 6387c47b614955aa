/* The firmware that flash is counted beyond. */
#include "board.h"

int firmware(void) { return 0; }
