"""Writes the table of type constraints into extras/ops/infer/constraints.c, from onnx.defs."""

import re
from collections.abc import Iterable

from generated import update
from onnx import TensorProto
from onnx.defs import OpSchema, get_all_schemas_with_history


def type_set(types: Iterable[str]) -> str:
    masks = {"tensor": 0, "seq": 0, "optional": 0, "map": 0}
    for text in types:
        words = re.findall(r"\w+", text)
        if "map" in words:
            masks["map"] = 1
        elif words[0] in masks:
            masks[words[0]] |= 1 << TensorProto.DataType.Value(words[-1].upper())
    return "{" + ", ".join(hex(mask) for mask in masks.values()) + "},"


def form(schema: OpSchema, sets: dict[str, int]) -> str:
    variables: dict[str, int] = {}

    def letter(parameter: OpSchema.FormalParameter) -> str:
        variables.setdefault(
            parameter.type_str, sets.setdefault(type_set(parameter.types), len(sets))
        )
        return ("abcdef" if parameter.is_homogeneous else "ABCDEF")[
            list(variables).index(parameter.type_str)
        ]

    inputs, outputs = ("".join(map(letter, side)) for side in (schema.inputs, schema.outputs))
    return f'"{inputs}", "{outputs}", {{{", ".join(map(str, variables.values())) or 0}}}'


def filled(items: Iterable[str]) -> list[str]:
    lines = [" "]
    for item in items:
        if len(lines[-1]) + len(item) >= 100:
            lines.append(" ")
        lines[-1] += " " + item
    return [*lines, "};"]


def main() -> None:
    sets: dict[str, int] = {}
    rows, last = [], ("", "")
    for schema in sorted(get_all_schemas_with_history(), key=lambda s: (s.name, s.since_version)):
        this = (schema.name, form(schema, sets))
        if this != last:
            rows.append(f'{{"{schema.name}", {schema.since_version}, {this[1]}}},')
        last = this
    lines = ["static const type_set type_sets[] = {", *filled(sets)]
    lines += ["static const type_constraint type_constraints[] = {", *filled(rows)]
    update("extras/ops/infer/constraints.c", "constraints", lines)


if __name__ == "__main__":
    main()
