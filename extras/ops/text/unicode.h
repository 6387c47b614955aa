/* UTF-8 and letter case. Not public. */
#ifndef ONNXC_OPS_UNICODE_H
#define ONNXC_OPS_UNICODE_H

#include "onnx.h"

/* This stands for a byte that is not UTF-8. It is the first number that is no code point. */
enum { ONNXI_BAD_CHARACTER = 0x110000 };

typedef enum { ONNXI_LOWER_CASE, ONNXI_UPPER_CASE } onnxi_letter_case;

/* Takes a character off text that is not empty. */
ONNX_LINKAGE int32_t onnxi_next_character(onnx_string *text);
ONNX_LINKAGE int32_t onnxi_character_in_case(int32_t character, onnxi_letter_case letter_case);

/* Changing the case makes a text at most this many times as long. */
enum { ONNXI_CASE_GROWTH = 2 };
/* Returns how many bytes it wrote. Bytes that are not UTF-8 stay as they are. */
ONNX_LINKAGE size_t onnxi_text_in_case(char *to, onnx_string text, onnxi_letter_case letter_case);

#endif
