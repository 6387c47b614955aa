/* Runs Silero VAD on a stream, feeding its state back, and prints how likely speech is in each
 * 32 ms. Usage: stream MODEL < SAMPLES, which are floats of one channel at 16 kHz. */
#include "onnx_files.h"
#include "onnx_session.h"

#include <string.h>

enum { CONTEXT = 64, CHUNK = 512 }; /* the model wants the end of the chunk before, too */

static int listen(onnx_session *session, onnx_status *status) {
  float samples[CONTEXT + CHUNK] = {0}, silence[2 * 128] = {0};
  int64_t rate = 16000;
  onnx_feed feeds[] = {
      {"input", {.type = ONNX_FLOAT, .rank = 2, .dims = {1, CONTEXT + CHUNK}, .data = samples}},
      {"state", {.type = ONNX_FLOAT, .rank = 3, .dims = {2, 1, 128}, .data = silence}},
      {"sr", {.type = ONNX_INT64, .data = &rate}}};
  const onnx_array *results[2];
  while (fread(samples + CONTEXT, sizeof *samples, CHUNK, stdin) == CHUNK) {
    if (onnx_session_run(session, feeds, 3, ONNX_NAMES("output", "stateN"), results, status)) break;
    printf("%.4f\n", (double)*(const float *)results[0]->data);
    feeds[1].value = *results[1]; /* a result lasts until the next run ends */
    memcpy(samples, samples + CHUNK, CONTEXT * sizeof *samples);
  }
  return status->code;
}

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: stream MODEL < SAMPLES\n", stderr), 2;
  onnx_context *ctx = onnx_create(NULL);
  onnx_session *session = NULL;
  onnx_model *model;
  onnx_status status;
  int failed = onnx_open_model(ctx, argv[1], NULL, &model);
  if (failed) {
    fprintf(stderr, "%s\n", onnx_message(ctx));
  } else {
    session = onnx_session_create(model, NULL, &status);
    failed = !session || listen(session, &status);
    if (failed) fprintf(stderr, "%s\n", status.message);
  }
  onnx_session_close(session);
  onnx_destroy(ctx);
  return failed != 0;
}
