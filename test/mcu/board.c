/* Start-up for QEMU's mps2-an386, output through semihosting, and a gauge of the stack. */
#include "board.h"

#include <stdint.h>

extern uint32_t data_start[], data_end[], data_image[], bss_end[], stack_top[];

enum { WRITE_TEXT = 4, EXIT = 0x18, GAUGED_WORDS = 16384 };

static void call_host(uint32_t request, uintptr_t argument) {
  register uint32_t r0 __asm__("r0") = request;
  register uintptr_t r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

int complain(const char *message) {
  call_host(WRITE_TEXT, (uintptr_t)message);
  call_host(WRITE_TEXT, (uintptr_t) "\n");
  return 1;
}

void report(const char *name, size_t value) {
  char digits[12], *at = digits + sizeof digits;
  for (*--at = 0; *--at = (char)('0' + value % 10), value /= 10;) continue;
  *--at = ' ';
  call_host(WRITE_TEXT, (uintptr_t)name);
  complain(at);
}

static void leave(int failed) { call_host(EXIT, failed ? 0x20023 : 0x20026); }
static void fault(void) { leave(complain("the processor faulted")); }

void reset(void) {
  volatile uint32_t *word, *top = __builtin_frame_address(0);
  *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* the floating-point unit */
  for (word = data_start; word < bss_end; word++)
    *word = word < data_end ? data_image[word - data_start] : 0;
  for (word = top - GAUGED_WORDS; word < top - 16; word++) *word = 0xdeadbeef;
  int failed = firmware();
  for (word = top - GAUGED_WORDS; *word == 0xdeadbeef;) word++;
  report("stack", (size_t)(top - word) * 4);
  leave(failed);
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {
    stack_top, reset, fault, fault, fault, fault, fault};
