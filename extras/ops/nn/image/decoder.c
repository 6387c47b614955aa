/* ImageDecoder. It has a rule but no kernel, since that would take a codec for each format. */
#include "../../runtime/family.h"

enum { PIXELS_RGB, PIXELS_BGR, PIXELS_GRAYSCALE };

/* The output is [height, width, channels]. */
static void image_decoder_rule(onnx_call *call) {
  int format = onnxi_choice(call, "pixel_format", "RGB BGR Grayscale");
  onnx_array *image = onnx_shape_out(call, 0, ONNX_UINT8, NULL, 3);
  image->dims[2] = format == PIXELS_GRAYSCALE ? 1 : 3;
  onnxi_has_rank(call, 0, 1, 1);
}

OPERATOR(ImageDecoder, image_decoder_rule, NULL, 1, 0, 0)
