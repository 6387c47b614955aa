"""Writes the checker's table of operator signatures into onnx.c, from onnx.defs."""

import itertools
import textwrap
from collections.abc import Sequence
from typing import SupportsInt, cast

from generated import update
from onnx.defs import OpSchema, get_all_schemas_with_history

PREFIX = {"": "", "ai.onnx.ml": "ml.", "ai.onnx.preview.training": "training."}
PAGE_SIZE = 4000
# Two rules of the reference that its Python schemas do not show.
ALL_OUTPUTS_OR_ONE = {"BatchNormalization"}
ANY_ATTRIBUTES = {"LayerNormalization"}


def pattern(parameters: Sequence[OpSchema.FormalParameter], least: int) -> str:
    variadic = "v" if least >= len(parameters) else "w"
    option = OpSchema.FormalParameterOption
    letters = {option.Single: "s", option.Optional: "o", option.Variadic: variadic}
    assert least <= len(parameters)
    return "".join(letters[parameter.option] for parameter in parameters) or "-"


def form(schema: OpSchema) -> str:
    if schema.deprecated:
        return "! -"
    outputs = pattern(schema.outputs, schema.min_output)
    if schema.name in ALL_OUTPUTS_OR_ONE:
        outputs = outputs.replace("o", "a")
    words = [pattern(schema.inputs, schema.min_input), outputs]
    for name, attribute in sorted(schema.attributes.items()):
        number = int(cast(SupportsInt, attribute.type))
        words.append(f"{name}:{chr(ord('A' if attribute.required else 'a') + number)}")
    return " ".join(words + ["*"] * (schema.name in ANY_ATTRIBUTES))


def main() -> None:
    schemas = sorted(
        get_all_schemas_with_history(), key=lambda s: (s.domain, s.name, s.since_version)
    )
    pages: list[list[str]] = [[]]
    for (name, text), group in itertools.groupby(
        schemas, key=lambda s: (PREFIX[s.domain] + s.name, form(s))
    ):
        row = f"{name} {','.join(str(s.since_version) for s in group)} {text}\\n"
        if sum(map(len, pages[-1])) + len(row) >= PAGE_SIZE:
            pages.append([])
        pages[-1].append(row)
    lines = [f"static const char signatures[][{PAGE_SIZE}] = {{"]
    for page in pages:
        line = ""
        for row in page:
            for part in textwrap.wrap(row, 95, drop_whitespace=False):
                if len(line) + len(part) > 95:
                    lines.append(f'  "{line}"')
                    line = ""
                line += part
        lines.append(f'  "{line}",')
    update("onnx.c", "signatures", [*lines, "};"])


if __name__ == "__main__":
    main()
