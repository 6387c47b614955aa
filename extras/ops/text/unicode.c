/* UTF-8, and the one-to-one case mappings of Unicode 14.0.0, which no locale changes here. */
#include "unicode.h"

/* ---- Letter case ---- */

/* A run has `count` characters from `first` on, `step` apart. Each maps to itself plus `shift`. */
typedef struct {
  int32_t first;
  uint8_t count, step;
  int32_t shift;
} case_run;

/* clang-format off */
static const case_run capitals_both_ways[] = {
  {0x41,26,1,32}, {0xc0,23,1,32}, {0xd8,7,1,32}, {0x100,24,2,1}, {0x132,3,2,1}, {0x139,8,2,1},
  {0x14a,23,2,1}, {0x178,1,1,-121}, {0x179,3,2,1}, {0x181,1,1,210}, {0x182,2,2,1}, {0x186,1,1,206},
  {0x187,1,1,1}, {0x189,2,1,205}, {0x18b,1,1,1}, {0x18e,1,1,79}, {0x18f,1,1,202}, {0x190,1,1,203},
  {0x191,1,1,1}, {0x193,1,1,205}, {0x194,1,1,207}, {0x196,1,1,211}, {0x197,1,1,209}, {0x198,1,1,1},
  {0x19c,1,1,211}, {0x19d,1,1,213}, {0x19f,1,1,214}, {0x1a0,3,2,1}, {0x1a6,1,1,218}, {0x1a7,1,1,1},
  {0x1a9,1,1,218}, {0x1ac,1,1,1}, {0x1ae,1,1,218}, {0x1af,1,1,1}, {0x1b1,2,1,217}, {0x1b3,2,2,1},
  {0x1b7,1,1,219}, {0x1b8,1,1,1}, {0x1bc,1,1,1}, {0x1c4,1,1,2}, {0x1c7,1,1,2}, {0x1ca,1,1,2},
  {0x1cd,8,2,1}, {0x1de,9,2,1}, {0x1f1,1,1,2}, {0x1f4,1,1,1}, {0x1f6,1,1,-97}, {0x1f7,1,1,-56},
  {0x1f8,20,2,1}, {0x220,1,1,-130}, {0x222,9,2,1}, {0x23a,1,1,10795}, {0x23b,1,1,1},
  {0x23d,1,1,-163}, {0x23e,1,1,10792}, {0x241,1,1,1}, {0x243,1,1,-195}, {0x244,1,1,69},
  {0x245,1,1,71}, {0x246,5,2,1}, {0x370,2,2,1}, {0x376,1,1,1}, {0x37f,1,1,116}, {0x386,1,1,38},
  {0x388,3,1,37}, {0x38c,1,1,64}, {0x38e,2,1,63}, {0x391,17,1,32}, {0x3a3,9,1,32}, {0x3cf,1,1,8},
  {0x3d8,12,2,1}, {0x3f7,1,1,1}, {0x3f9,1,1,-7}, {0x3fa,1,1,1}, {0x3fd,3,1,-130}, {0x400,16,1,80},
  {0x410,32,1,32}, {0x460,17,2,1}, {0x48a,27,2,1}, {0x4c0,1,1,15}, {0x4c1,7,2,1}, {0x4d0,48,2,1},
  {0x531,38,1,48}, {0x10a0,38,1,7264}, {0x10c7,1,1,7264}, {0x10cd,1,1,7264}, {0x13a0,80,1,38864},
  {0x13f0,6,1,8}, {0x1c90,43,1,-3008}, {0x1cbd,3,1,-3008}, {0x1e00,75,2,1}, {0x1ea0,48,2,1},
  {0x1f08,8,1,-8}, {0x1f18,6,1,-8}, {0x1f28,8,1,-8}, {0x1f38,8,1,-8}, {0x1f48,6,1,-8},
  {0x1f59,4,2,-8}, {0x1f68,8,1,-8}, {0x1f88,8,1,-8}, {0x1f98,8,1,-8}, {0x1fa8,8,1,-8},
  {0x1fb8,2,1,-8}, {0x1fba,2,1,-74}, {0x1fbc,1,1,-9}, {0x1fc8,4,1,-86}, {0x1fcc,1,1,-9},
  {0x1fd8,2,1,-8}, {0x1fda,2,1,-100}, {0x1fe8,2,1,-8}, {0x1fea,2,1,-112}, {0x1fec,1,1,-7},
  {0x1ff8,2,1,-128}, {0x1ffa,2,1,-126}, {0x1ffc,1,1,-9}, {0x2132,1,1,28}, {0x2160,16,1,16},
  {0x2183,1,1,1}, {0x24b6,26,1,26}, {0x2c00,48,1,48}, {0x2c60,1,1,1}, {0x2c62,1,1,-10743},
  {0x2c63,1,1,-3814}, {0x2c64,1,1,-10727}, {0x2c67,3,2,1}, {0x2c6d,1,1,-10780}, {0x2c6e,1,1,-10749},
  {0x2c6f,1,1,-10783}, {0x2c70,1,1,-10782}, {0x2c72,1,1,1}, {0x2c75,1,1,1}, {0x2c7e,2,1,-10815},
  {0x2c80,50,2,1}, {0x2ceb,2,2,1}, {0x2cf2,1,1,1}, {0xa640,23,2,1}, {0xa680,14,2,1}, {0xa722,7,2,1},
  {0xa732,31,2,1}, {0xa779,2,2,1}, {0xa77d,1,1,-35332}, {0xa77e,5,2,1}, {0xa78b,1,1,1},
  {0xa78d,1,1,-42280}, {0xa790,2,2,1}, {0xa796,10,2,1}, {0xa7aa,1,1,-42308}, {0xa7ab,1,1,-42319},
  {0xa7ac,1,1,-42315}, {0xa7ad,1,1,-42305}, {0xa7ae,1,1,-42308}, {0xa7b0,1,1,-42258},
  {0xa7b1,1,1,-42282}, {0xa7b2,1,1,-42261}, {0xa7b3,1,1,928}, {0xa7b4,8,2,1}, {0xa7c4,1,1,-48},
  {0xa7c5,1,1,-42307}, {0xa7c6,1,1,-35384}, {0xa7c7,2,2,1}, {0xa7d0,1,1,1}, {0xa7d6,2,2,1},
  {0xa7f5,1,1,1}, {0xff21,26,1,32}, {0x10400,40,1,40}, {0x104b0,36,1,40}, {0x10570,11,1,39},
  {0x1057c,15,1,39}, {0x1058c,7,1,39}, {0x10594,2,1,39}, {0x10c80,51,1,64}, {0x118a0,32,1,32},
  {0x16e40,32,1,32}, {0x1e900,34,1,34},
};
static const case_run only_lowered[] = {
  {0x130,1,1,-199}, {0x1c5,1,1,1}, {0x1c8,1,1,1}, {0x1cb,1,1,1}, {0x1f2,1,1,1}, {0x3f4,1,1,-60},
  {0x1e9e,1,1,-7615}, {0x2126,1,1,-7517}, {0x212a,1,1,-8383}, {0x212b,1,1,-8262},
};
static const case_run only_raised[] = {
  {0xb5,1,1,743}, {0x131,1,1,-232}, {0x17f,1,1,-300}, {0x1c5,1,1,-1}, {0x1c8,1,1,-1},
  {0x1cb,1,1,-1}, {0x1f2,1,1,-1}, {0x345,1,1,84}, {0x3c2,1,1,-31}, {0x3d0,1,1,-62}, {0x3d1,1,1,-57},
  {0x3d5,1,1,-47}, {0x3d6,1,1,-54}, {0x3f0,1,1,-86}, {0x3f1,1,1,-80}, {0x3f5,1,1,-96},
  {0x1c80,1,1,-6254}, {0x1c81,1,1,-6253}, {0x1c82,1,1,-6244}, {0x1c83,2,1,-6242},
  {0x1c85,1,1,-6243}, {0x1c86,1,1,-6236}, {0x1c87,1,1,-6181}, {0x1c88,1,1,35266}, {0x1e9b,1,1,-59},
  {0x1fbe,1,1,-7205},
};
/* clang-format on */

#define CASE_RUNS(table) (table), sizeof(table) / sizeof(case_run)

enum { ASCII_END = 0x80 };

static int case_run_holds(const case_run *run, int32_t character) {
  int32_t offset = character - run->first;
  return offset >= 0 && offset < run->count * run->step && offset % run->step == 0;
}

/* Gives what to add to a character to map it, or 0 if no run maps it. */
static int32_t case_shift(const case_run *runs, size_t count, int32_t character) {
  for (size_t i = 0; i < count; i++)
    if (case_run_holds(&runs[i], character)) return runs[i].shift;
  return 0;
}

/* Does the same for the runs read backward. */
static int32_t inverse_case_shift(const case_run *runs, size_t count, int32_t character) {
  for (size_t i = 0; i < count; i++)
    if (case_run_holds(&runs[i], character - runs[i].shift)) return -runs[i].shift;
  return 0;
}

static int32_t character_in_lower_case(int32_t character) {
  if (character >= 'A' && character <= 'Z') return character - 'A' + 'a';
  if (character < ASCII_END) return character;
  return character + case_shift(CASE_RUNS(capitals_both_ways), character) +
         case_shift(CASE_RUNS(only_lowered), character);
}

static int32_t character_in_upper_case(int32_t character) {
  if (character >= 'a' && character <= 'z') return character - 'a' + 'A';
  if (character < ASCII_END) return character;
  return character + inverse_case_shift(CASE_RUNS(capitals_both_ways), character) +
         case_shift(CASE_RUNS(only_raised), character);
}

int32_t onnxi_character_in_case(int32_t character, onnxi_letter_case letter_case) {
  if (letter_case == ONNXI_UPPER_CASE) return character_in_upper_case(character);
  return character_in_lower_case(character);
}

/* ---- UTF-8 ---- */

/* Each byte after the first of a character is a marker and six bits. */
enum { UNICODE_TAIL_MARKER = 0x80, UNICODE_TAIL_BITS = 6, UNICODE_TAIL_MASK = 0x3f };

/* The first byte has this marker, by the number of bytes in the character. */
static const unsigned char unicode_lead_markers[] = {0, 0x00, 0xc0, 0xe0, 0xf0};

static size_t encoded_character_size(int32_t character) {
  if (character < 0x80) return 1;
  if (character < 0x800) return 2;
  if (character < 0x10000) return 3;
  return 4;
}

/* Decodes the `size` bytes of one character. Forms that are longer than needed are bad. */
static int32_t decode_character(const unsigned char *bytes, size_t size) {
  int32_t character = bytes[0] - unicode_lead_markers[size];
  for (size_t i = 1; i < size; i++) {
    if ((bytes[i] & ~UNICODE_TAIL_MASK) != UNICODE_TAIL_MARKER) return ONNXI_BAD_CHARACTER;
    character = character << UNICODE_TAIL_BITS | (bytes[i] & UNICODE_TAIL_MASK);
  }
  if (character >= ONNXI_BAD_CHARACTER || encoded_character_size(character) != size)
    return ONNXI_BAD_CHARACTER;
  return character;
}

static size_t encode_character(char *to, int32_t character) {
  size_t size = encoded_character_size(character);
  for (size_t i = size - 1; i > 0; i--) {
    to[i] = (char)(UNICODE_TAIL_MARKER | (character & UNICODE_TAIL_MASK));
    character >>= UNICODE_TAIL_BITS;
  }
  to[0] = (char)(unicode_lead_markers[size] | character);
  return size;
}

int32_t onnxi_next_character(onnx_string *text) {
  const unsigned char *bytes = (const unsigned char *)text->data;
  size_t size = sizeof unicode_lead_markers - 1;
  while (bytes[0] < unicode_lead_markers[size]) size--;
  int32_t character = ONNXI_BAD_CHARACTER;
  if (size <= text->size) character = decode_character(bytes, size);
  if (character == ONNXI_BAD_CHARACTER) size = 1;
  text->data += size;
  text->size -= size;
  return character;
}

size_t onnxi_text_in_case(char *to, onnx_string text, onnxi_letter_case letter_case) {
  size_t written = 0;
  while (text.size) {
    char first_byte = text.data[0];
    int32_t character = onnxi_next_character(&text);
    if (character == ONNXI_BAD_CHARACTER)
      to[written++] = first_byte;
    else
      written += encode_character(to + written, onnxi_character_in_case(character, letter_case));
  }
  return written;
}
