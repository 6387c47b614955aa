/* What a firmware has of the emulated board. It defines `firmware`, which returns 0 if all is well.
 */
#include <stddef.h>

int firmware(void);
void report(const char *name, size_t value); /* a line on the host's terminal */
int complain(const char *message);           /* likewise; returns 1 */
