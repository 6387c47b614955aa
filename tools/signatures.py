"""Writes the checker's table of operator signatures into onnx.c, from onnx.defs."""

import itertools
import textwrap
from collections.abc import Sequence
from typing import SupportsInt, cast

from generated import update
from onnx.defs import OpSchema, get_all_schemas_with_history

TABLES = {
    "": "standard_signatures",
    "ai.onnx.ml": "ml_signatures",
    "ai.onnx.preview": "preview_signatures",
    "ai.onnx.preview.training": "training_signatures",
}
LINE_WIDTH = 100
# Two rules of the reference that its Python schemas do not show.
ALL_OUTPUTS_OR_ONE = {"BatchNormalization"}
ANY_ATTRIBUTES = {"LayerNormalization"}


def pattern(parameters: Sequence[OpSchema.FormalParameter], least: int) -> str:
    """A letter for each input or output, of which a node must have `least`."""
    assert least <= len(parameters)
    option = OpSchema.FormalParameterOption
    variadic = "v" if least == len(parameters) else "w"
    letters = {option.Single: "s", option.Optional: "o", option.Variadic: variadic}
    return "".join(letters[parameter.option] for parameter in parameters) or "-"


def attribute_word(name: str, attribute: OpSchema.Attribute) -> str:
    first_letter = "A" if attribute.required else "a"
    type_number = int(cast(SupportsInt, attribute.type))
    return f"{name}:{chr(ord(first_letter) + type_number)}"


def form(schema: OpSchema) -> str:
    """The inputs, outputs and attributes, in the notation that onnx.c explains."""
    if schema.deprecated:
        return "! -"
    outputs = pattern(schema.outputs, schema.min_output)
    if schema.name in ALL_OUTPUTS_OR_ONE:
        outputs = outputs.replace("o", "a")
    words = [pattern(schema.inputs, schema.min_input), outputs]
    for name, attribute in sorted(schema.attributes.items()):
        words.append(attribute_word(name, attribute))
    if schema.name in ANY_ATTRIBUTES:
        words.append("*")
    return " ".join(words)


def rows_of(domain: str) -> list[str]:
    """A row for each run of versions in which an operator keeps its form, in the search's order."""
    schemas = [schema for schema in get_all_schemas_with_history() if schema.domain == domain]
    schemas.sort(key=lambda schema: (schema.name, schema.since_version))
    rows = []
    for (name, text), run in itertools.groupby(schemas, lambda schema: (schema.name, form(schema))):
        versions = ",".join(str(schema.since_version) for schema in run)
        rows.append(f"{name} {versions} {text}")
    return rows


def table_lines(name: str, rows: Sequence[str]) -> list[str]:
    """Short rows share a line. A long one is in parentheses, which show that no comma is lost."""
    lines = [f"static const char *const {name}[] = {{"]
    for row in rows:
        literal = f'"{row}",'
        parts = textwrap.wrap(row, LINE_WIDTH - len('  (""),'), drop_whitespace=False)
        if len(parts) > 1:
            joined = "\n   ".join(f'"{part}"' for part in parts)
            lines += f"  ({joined}),".split("\n")
        elif lines[-1].endswith('",') and len(f"{lines[-1]} {literal}") <= LINE_WIDTH:
            lines[-1] += f" {literal}"
        else:
            lines.append(f"  {literal}")
    return [*lines, "};"]


def main() -> None:
    assert {schema.domain for schema in get_all_schemas_with_history()} == set(TABLES)
    lines = []
    for domain, name in TABLES.items():
        lines += table_lines(name, rows_of(domain))
    update("onnx.c", "signatures", lines)


if __name__ == "__main__":
    main()
