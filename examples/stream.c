/* Runs Silero VAD on a stream, feeding its state back, and prints how likely speech is in each
 * 32 ms. Usage: stream MODEL < SAMPLES, which are floats of one channel at 16 kHz. */
#include "onnx_files.h"
#include "onnx_session.h"

#include <string.h>

/* The model reads each chunk with the last CONTEXT samples of the one before. */
enum { CONTEXT = 64, CHUNK = 512, STATE_SIZE = 128, SAMPLE_RATE = 16000 };

enum { FEED_SAMPLES, FEED_STATE, FEED_RATE, FEED_COUNT };
enum { RESULT_PROBABILITY, RESULT_STATE, RESULT_COUNT };

static void detect_speech(onnx_session *session, onnx_status *status) {
  float samples[CONTEXT + CHUNK] = {0};
  float first_state[2 * STATE_SIZE] = {0};
  int64_t rate = SAMPLE_RATE;
  onnx_feed feeds[FEED_COUNT] = {
      {"input", {.type = ONNX_FLOAT, .rank = 2, .dims = {1, CONTEXT + CHUNK}, .data = samples}},
      {"state", {.type = ONNX_FLOAT, .rank = 3, .dims = {2, 1, STATE_SIZE}, .data = first_state}},
      {"sr", {.type = ONNX_INT64, .data = &rate}}};
  const char *fetches[RESULT_COUNT] = {"output", "stateN"};
  const onnx_array *results[RESULT_COUNT];

  while (fread(samples + CONTEXT, sizeof *samples, CHUNK, stdin) == CHUNK) {
    if (onnx_session_run(session, feeds, FEED_COUNT, fetches, RESULT_COUNT, results, status))
      return;
    const float *probability = results[RESULT_PROBABILITY]->data;
    printf("%.4f\n", (double)*probability);
    /* A result lasts until the next run ends, so it can be fed to that run without a copy. */
    feeds[FEED_STATE].value = *results[RESULT_STATE];
    memcpy(samples, samples + CHUNK, CONTEXT * sizeof *samples);
  }
}

static int run_stream(const onnx_model *model) {
  onnx_status status;
  onnx_session *session = onnx_session_create(model, NULL, &status);
  if (session) detect_speech(session, &status);
  if (status.code) fprintf(stderr, "%s\n", status.message);
  onnx_session_close(session);
  return status.code;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: stream MODEL < SAMPLES\n", stderr);
    return 2;
  }
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model;
  int error = onnx_open_model(ctx, argv[1], NULL, &model);
  if (error) {
    fprintf(stderr, "%s\n", onnx_message(ctx));
  } else {
    error = run_stream(model);
  }
  onnx_destroy(ctx);
  return error ? 1 : 0;
}
