/* onnxc's side of the benchmarks: bench FILE WORK... prints "work milliseconds" for each, the least
 * of many runs, or bytes for "memory". */
#define _POSIX_C_SOURCE 200809L
#include "onnx_files.h"
#include "onnx_ops.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static uint64_t varint(const uint8_t **at) {
  uint64_t value = 0;
  for (int shift = 0; value |= (uint64_t)(**at & 0x7f) << shift, *(*at)++ & 0x80;) shift += 7;
  return value;
}

/* The floor for any decoder: visits every tag, checks nothing and builds nothing. */
static size_t walk(int kind, const uint8_t *at, const uint8_t *end) {
  enum { MODEL, GRAPH, NODE, ATTRIBUTE, INFO, TYPE, TENSOR_TYPE, SHAPE, LEAF };
  static const uint8_t inner[LEAF + 1][32] = {
      [MODEL] = {[7] = GRAPH, [8] = LEAF},
      [GRAPH] = {[1] = NODE, [5] = LEAF, [11] = INFO, [12] = INFO, [13] = INFO},
      [NODE] = {[5] = ATTRIBUTE},
      [ATTRIBUTE] = {[5] = LEAF, [6] = GRAPH},
      [INFO] = {[2] = TYPE},
      [TYPE] = {[1] = TENSOR_TYPE},
      [TENSOR_TYPE] = {[2] = SHAPE},
      [SHAPE] = {[1] = LEAF}};
  size_t fields = 0;
  for (; at < end; fields++) {
    uint64_t tag = varint(&at), size = (tag & 7) == 5 ? 4 : (tag & 7) == 1 ? 8 : varint(&at);
    if ((tag & 7) == 2 && inner[kind][tag >> 3 & 31])
      fields += walk(inner[kind][tag >> 3 & 31], at, at + size);
    if (tag & 7) at += size;
  }
  return fields;
}

/* One run of the work, without what prepares it. */
static double once(const char *work, onnx_string bytes) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model;
  onnx_string out;
  double start = now();
  int failed = onnx_decode_model(ctx, bytes.data, bytes.size, &model);
  size_t memory = onnx_peak_memory(ctx);
  if (strcmp(work, "decode") != 0) start = now();
  if (!strcmp(work, "decode")) onnx_reset(ctx);
  if (!strcmp(work, "walk"))
    failed |= !walk(0, (const uint8_t *)bytes.data, (const uint8_t *)bytes.data + bytes.size);
  if (!strcmp(work, "encode")) failed |= onnx_encode(ctx, ONNX_MODEL(model), &out);
  if (!strcmp(work, "check")) failed |= onnx_check_model(ctx, model);
  if (!strcmp(work, "infer")) failed |= onnx_infer_shapes(ctx, model, NULL);
  if (!strcmp(work, "optimize")) failed |= onnx_optimize(ctx, model, NULL, NULL);
  double time = now() - start;
  if (failed) fprintf(stderr, "%s: %s\n", work, onnx_message(ctx)), exit(1);
  onnx_destroy(ctx);
  return strcmp(work, "memory") ? time : (double)memory;
}

int main(int argc, char **argv) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_string bytes;
  if (argc < 3 || onnx_map_file(ctx, argv[1], &bytes))
    return fputs("usage: bench FILE WORK...\n", stderr), 2;
  for (int i = 2; i < argc; i++) {
    double best = 1e30, end = now() + 1500;
    for (int run = 0; run < 3 || (run < 200 && now() < end); run++) {
      double time = once(argv[i], bytes);
      if (time < best) best = time;
    }
    printf("%s %f\n", argv[i], best);
  }
  onnx_destroy(ctx);
  return 0;
}
