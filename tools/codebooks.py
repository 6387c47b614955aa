"""Writes the codebooks of DequantizePacked into extras/ops/nn/packed/codebooks.h, from onnx."""

import struct
import textwrap

from generated import update
from onnx.reference.ops._gguf_codebooks import CODEBOOKS

LINE_WIDTH = 100
ROW_BITS = 16


def main() -> None:
    lines = []
    for name, (width, levels, bits, text) in CODEBOOKS.items():
        assert width * bits == ROW_BITS
        stem = "gguf_" + name.removesuffix("_grid")
        rows = [f"0x{row:04x}," for (row,) in struct.iter_unpack("<H", bytes.fromhex(text))]
        lines.append(f"static const int8_t {stem}_levels[] = {{{', '.join(map(str, levels))}}};")
        lines.append(f"static const uint16_t {stem}_grid[{len(rows)}] = {{")
        lines += textwrap.wrap(
            " ".join(rows), LINE_WIDTH, initial_indent="  ", subsequent_indent="  "
        )
        lines.append("};")
    update("extras/ops/nn/packed/codebooks.h", "codebooks", lines)


if __name__ == "__main__":
    main()
