/* Runs generated code as test/conformance/firmware.py asks: it sets inputs, runs and sends outputs.
 */
#include "board.h"
#include "model.h"

enum { SET_INPUT, RUN, SEND_OUTPUT, RESET_STATE };

/* The bytes of an input follow their request. */
typedef struct {
  uint32_t action;
  uint32_t index;
  uint32_t size;
} request;

enum { GUARD_SIZE = 64 };

static unsigned char memory[GUARD_SIZE + MODEL_ARENA_SIZE + GUARD_SIZE]
    __attribute__((aligned(16)));

static unsigned char rubbish_at(size_t place) { return (unsigned char)(place * 2654435761U >> 13); }

static int guard_is_intact(size_t start) {
  for (size_t i = start; i < start + GUARD_SIZE; i++) {
    if (memory[i] != rubbish_at(i)) return 0;
  }
  return 1;
}

static int timed_run(void *arena) {
  uint32_t start = ticks();
  int error = model_run(arena);
  report("ticks", ticks() - start);
  return !error;
}

static int serve(const request *asked, void *arena) {
  switch (asked->action) {
  case SET_INPUT: return receive(model_input(arena, (int)asked->index), asked->size);
  case RUN: return timed_run(arena);
  case SEND_OUTPUT: return send(model_output(arena, (int)asked->index), asked->size);
#ifdef HAS_STATE
  case RESET_STATE: model_reset(arena); return 1;
#endif
  default: return 0;
  }
}

int firmware(void) {
  for (size_t i = 0; i < sizeof memory; i++) memory[i] = rubbish_at(i);
  request asked;
  while (receive(&asked, sizeof asked)) {
    if (!serve(&asked, memory + GUARD_SIZE)) return complain("a run or a transfer failed");
  }
  if (guard_is_intact(0) && guard_is_intact(sizeof memory - GUARD_SIZE)) return 0;
  return complain("the model wrote outside its arena");
}
