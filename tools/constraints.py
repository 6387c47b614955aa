"""Writes the table of type constraints into extras/ops/infer/constraints.c, from onnx.defs."""

import re
import sys
from collections.abc import Iterable

from generated import update
from onnx import TensorProto
from onnx.defs import OpSchema, get_all_schemas_with_history

# These limits are those of the structs in constraints.c.
TYPE_SET_BITS = 64
VARIABLE_LETTERS = "abcdef"
LINE_WIDTH = 100


def type_set(types: Iterable[str]) -> str:
    """Returns the initializer of a type_set, for types such as "seq(tensor(float))"."""
    masks = {"tensor": 0, "seq": 0, "optional": 0, "map": 0}
    for text in types:
        words = re.findall(r"\w+", text)
        container = words[0]
        if "map" in words:
            masks["map"] = 1
        elif container in masks:
            number = TensorProto.DataType.Value(words[-1].upper())
            if number >= TYPE_SET_BITS:
                sys.exit(f"{text} has the number {number}; widen the masks in constraints.c")
            masks[container] |= 1 << number
    return "{" + ", ".join(hex(mask) for mask in masks.values()) + "},"


def constraint(schema: OpSchema, sets: dict[str, int]) -> str:
    """Returns a row's letters and indices of sets. A set that is new is added to `sets`."""
    variables: dict[str, int] = {}

    def letter(parameter: OpSchema.FormalParameter) -> str:
        set_index = sets.setdefault(type_set(parameter.types), len(sets))
        variables.setdefault(parameter.type_str, set_index)
        small = VARIABLE_LETTERS[list(variables).index(parameter.type_str)]
        return small if parameter.is_homogeneous else small.upper()

    inputs = "".join(map(letter, schema.inputs))
    outputs = "".join(map(letter, schema.outputs))
    indices = ", ".join(map(str, variables.values())) or "0"
    return f'"{inputs}", "{outputs}", {{{indices}}}'


def array(declaration: str, items: Iterable[str]) -> list[str]:
    """Returns the lines of a C array, with as many items on each as fit."""
    lines = [" "]
    for item in items:
        if len(lines[-1]) + len(item) >= LINE_WIDTH:
            lines.append(" ")
        lines[-1] += " " + item
    return [f"static const {declaration}[] = {{", *lines, "};"]


def main() -> None:
    sets: dict[str, int] = {}
    rows = []
    previous = ("", "")
    for schema in sorted(get_all_schemas_with_history(), key=lambda s: (s.name, s.since_version)):
        types = constraint(schema, sets)
        # A version that keeps the types of the one before needs no row.
        if (schema.name, types) != previous:
            rows.append(f'{{"{schema.name}", {schema.since_version}, {types}}},')
        previous = (schema.name, types)
    lines = array("type_set type_sets", sets) + array("type_constraint type_constraints", rows)
    update("extras/ops/infer/constraints.c", "constraints", lines)


if __name__ == "__main__":
    main()
