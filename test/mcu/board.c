/* Start-up for QEMU's mps2-an386, the host's terminal and files through semihosting, a timer, and a
 * gauge of the stack. */
#include "board.h"

extern uint32_t data_start[], data_end[], data_image[], bss_end[], stack_top[];

/* ---- Semihosting ---- */

enum { OPEN = 1, WRITE_TEXT = 4, WRITE = 5, READ = 6, EXIT = 0x18 };
enum { MODE_READ = 1, MODE_WRITE = 5, EXIT_WITH_ERROR = 0x20023, EXIT_NORMALLY = 0x20026 };

static uint32_t call_host(uint32_t request, uintptr_t argument) {
  register uint32_t r0 __asm__("r0") = request;
  register uintptr_t r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

static uint32_t call_host_with(uint32_t request, uintptr_t first, uintptr_t second, size_t size) {
  const uintptr_t arguments[] = {first, second, size};
  return call_host(request, (uintptr_t)arguments);
}

int complain(const char *message) {
  call_host(WRITE_TEXT, (uintptr_t)message);
  call_host(WRITE_TEXT, (uintptr_t) "\n");
  return 1;
}

void report(const char *name, size_t value) {
  char text[12];
  char *start = text + sizeof text;
  *--start = '\0';
  do {
    *--start = (char)('0' + value % 10);
    value /= 10;
  } while (value);
  *--start = ' ';
  call_host(WRITE_TEXT, (uintptr_t)name);
  complain(start);
}

/* The host answers a read or a write with the number of bytes that are left over. */
int receive(void *bytes, size_t size) {
  static const char path[] = "requests";
  static uint32_t file;
  if (!file) file = call_host_with(OPEN, (uintptr_t)path, MODE_READ, sizeof path - 1);
  return call_host_with(READ, file, (uintptr_t)bytes, size) == 0;
}

int send(const void *bytes, size_t size) {
  static const char path[] = "answers";
  static uint32_t file;
  if (!file) file = call_host_with(OPEN, (uintptr_t)path, MODE_WRITE, sizeof path - 1);
  return call_host_with(WRITE, file, (uintptr_t)bytes, size) == 0;
}

/* ---- The timer, which counts down ---- */

#define TIMER ((volatile uint32_t *)0x40000000)
enum { TIMER_CONTROL, TIMER_VALUE, TIMER_RELOAD };

static void start_timer(void) {
  TIMER[TIMER_RELOAD] = UINT32_MAX;
  TIMER[TIMER_VALUE] = UINT32_MAX;
  TIMER[TIMER_CONTROL] = 1;
}

uint32_t ticks(void) { return UINT32_MAX - TIMER[TIMER_VALUE]; }

/* ---- Start-up ---- */

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xe000ed88)
#define UNTOUCHED 0xdeadbeef
enum { FULL_ACCESS_TO_FPU = 0xf << 20, GAUGED_WORDS = 16384, OWN_FRAME_WORDS = 16 };

static void leave(int failed) { call_host(EXIT, failed ? EXIT_WITH_ERROR : EXIT_NORMALLY); }
static void fault(void) { leave(complain("the processor faulted")); }

void reset(void) {
  volatile uint32_t *top = __builtin_frame_address(0);
  volatile uint32_t *word;
  COPROCESSOR_ACCESS |= FULL_ACCESS_TO_FPU;
  for (word = data_start; word < data_end; word++) *word = data_image[word - data_start];
  for (word = data_end; word < bss_end; word++) *word = 0;
  for (word = top - GAUGED_WORDS; word < top - OWN_FRAME_WORDS; word++) *word = UNTOUCHED;
  start_timer();
  int failed = firmware();
  word = top - GAUGED_WORDS;
  while (*word == UNTOUCHED) word++;
  report("stack", (size_t)(top - word) * sizeof *word);
  leave(failed);
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {
    stack_top, reset, fault, fault, fault, fault, fault};
