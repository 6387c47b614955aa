/* ImageDecoder. */
#include "test.h"

TEST(image_decoder_infers_its_channels) {
  CHECK_TEXT(inferred(ctx, "opset 20; in x uint8[?]; y = ImageDecoder(x) pixel_format='Grayscale'"),
             "uint8[?,?,1]");
}
