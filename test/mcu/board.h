/* What a firmware has of the emulated board. It defines `firmware`, which returns 0 if all is well.
 */
#include <stddef.h>
#include <stdint.h>

int firmware(void);
void report(const char *name, size_t value); /* a line on the host's terminal */
int complain(const char *message);           /* likewise; returns 1 */

/* These read the host's file "requests" and write its file "answers", in order. Each returns
 * whether it moved all the bytes. */
int receive(void *bytes, size_t size);
int send(const void *bytes, size_t size);

/* The time since the start, if QEMU runs with -icount shift=0. A tick is 40 instructions. */
uint32_t ticks(void);
