/* Firmware that tells horizontal stripes from vertical ones, with a model from `onnxc compile`. */
#include "board.h"
#include "stripes.h"

enum { HORIZONTAL, VERTICAL };
enum { SIDE = 16, STRIPE_WIDTH = 4, WHITE = 255 };

static unsigned char arena[STRIPES_ARENA_SIZE] __attribute__((aligned(STRIPES_ARENA_ALIGNMENT)));

/* This stands in for a camera. */
static void take_picture(uint8_t *pixels, int direction) {
  for (int y = 0; y < SIDE; y++) {
    for (int x = 0; x < SIDE; x++) {
      int place = direction == HORIZONTAL ? y : x;
      int is_white = place / STRIPE_WIDTH % 2;
      pixels[y * SIDE + x] = is_white ? WHITE : 0;
    }
  }
}

int firmware(void) {
  for (int direction = HORIZONTAL; direction <= VERTICAL; direction++) {
    take_picture(stripes_input_image(arena), direction);
    if (stripes_run(arena)) return complain("the run failed");
    const uint8_t *scores = stripes_output_scores(arena);
    report("horizontal", scores[HORIZONTAL]);
    report("vertical", scores[VERTICAL]);
    int seen = scores[VERTICAL] > scores[HORIZONTAL] ? VERTICAL : HORIZONTAL;
    if (seen != direction) return complain("the model saw other stripes");
  }
  return 0;
}
