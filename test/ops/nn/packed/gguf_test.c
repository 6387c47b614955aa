/* The GGUF block formats. */
#include "test.h"

#include "extras/ops/nn/packed/gguf.h"

#include <math.h>

/* Decodes 64 blocks of pseudo-random bytes, and hashes the bits of all results but NaNs. */
static uint32_t hash_of_decoded(const onnxi_gguf_format *format) {
  uint8_t *block = malloc(format->bytes);
  uint32_t state = 1;
  uint32_t hash = 0;
  for (int round = 0; block && round < 64; round++) {
    float y[ONNXI_GGUF_MAX_ELEMENTS];
    for (size_t i = 0; i < format->bytes; i++) {
      state = state * 1664525 + 1013904223;
      block[i] = (uint8_t)(state >> 24);
    }
    format->decode(block, y);
    for (size_t i = 0; i < format->elements; i++) {
      uint32_t bits;
      memcpy(&bits, &y[i], sizeof bits);
      if (!isnan(y[i])) hash = hash * 31 + bits + (bits >> 16);
    }
  }
  free(block);
  return hash;
}

/* The hashes are those of the results of onnx.reference. */
TEST(every_gguf_format_decodes_to_the_references_bits) {
  static const struct {
    const char *name;
    uint32_t hash;
  } cases[] = {
      {"gguf:iq1_m", 0xdf0f7429},   {"gguf:iq1_s", 0x5c6a3b48},   {"gguf:iq2_s", 0xe057bc74},
      {"gguf:iq2_xs", 0x1765457c},  {"gguf:iq2_xxs", 0x22f549f5}, {"gguf:iq3_s", 0x06456e4f},
      {"gguf:iq3_xxs", 0xa8c190a5}, {"gguf:iq4_nl", 0xc30efd54},  {"gguf:iq4_xs", 0x0a72b356},
      {"gguf:mxfp4", 0x27d40920},   {"gguf:nvfp4", 0x9fb15ec0},   {"gguf:q1_0", 0xbd17b800},
      {"gguf:q2_0", 0xdf642669},    {"gguf:q2_k", 0xce80bf67},    {"gguf:q3_k", 0x7f4ec2ec},
      {"gguf:q4_0", 0xc19af368},    {"gguf:q4_1", 0x3ee09014},    {"gguf:q4_k", 0xd54710de},
      {"gguf:q5_0", 0xeb3fc563},    {"gguf:q5_1", 0x71b470f6},    {"gguf:q5_k", 0x52610815},
      {"gguf:q6_k", 0xed3cff1d},    {"gguf:q8_0", 0x843dcce9},    {"gguf:q8_1", 0xcd9974c1},
      {"gguf:q8_k", 0x3845a5a9},    {"gguf:tq1_0", 0x65386ffc},   {"gguf:tq2_0", 0x38b8ccca}};
  (void)ctx;
  for (size_t i = 0; i < COUNT(cases); i++)
    CHECK_INT(hash_of_decoded(onnxi_find_gguf_format(onnx_text(cases[i].name))), cases[i].hash);
}
