/* The board's services on an operating system, so that a firmware also runs as a program. */
#include "board.h"

#include <stdio.h>

static FILE *requests;
static FILE *answers;

void report(const char *name, size_t value) { printf("%s %zu\n", name, value); }

int complain(const char *message) {
  puts(message);
  return 1;
}

int receive(void *bytes, size_t size) { return fread(bytes, 1, size, requests) == size; }
int send(const void *bytes, size_t size) { return fwrite(bytes, 1, size, answers) == size; }
uint32_t ticks(void) { return 0; }

int main(void) {
  requests = fopen("requests", "rb");
  answers = fopen("answers", "wb");
  if (!requests || !answers) return complain("cannot open the files");
  return firmware();
}
