"""Writes extras/compile/kernel_text.h and kernel_text.c; with --check, only compares.

They describe the kernels that the compiler names: their text, their parameters, and the twins
that record a call as a layer. extras/compile/writer.h explains the tables.
"""

import re
import sys
from dataclasses import dataclass

from generated import ROOT
from kernel_source import (
    FUNCTION_POINTER,
    IDENTIFIER,
    Definition,
    Kernels,
    Kind,
    between_braces,
    blank_out,
    enumerators,
    split_list,
)

COMPILER = ROOT / "extras/compile"
NOTICE = "Written by tools/kernel_text.py from extras/ops/kernels: do not edit."
NO_DEFINITION = "ONNXI_NO_DEFINITION"
LINE_WIDTH = 100
LIBM = {
    f"{name}f"
    for name in re.findall(
        r"\w+",
        """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2
        expm1 fabs floor fmax fmin fmod hypot log log10 log1p log2 nearbyint pow rint round sin
        sinh sqrt tan tanh trunc""",
    )
}
NUMBERS = {
    "VOID": r"void",
    "SIZE": r"size_t",
    "REAL": r"float|double",
    "SIGNED": r"int\d+_t|ptrdiff_t|(signed )?(char|short|int|long|long long)",
    "UNSIGNED": r"uint\d+_t|unsigned.*",
}


@dataclass
class Declarator:
    """A parameter or a field: `const float *rows[2]` has the type "const float *"."""

    name: str
    type: str
    extents: list[str]


def parse_declarator(text: str) -> Declarator:
    pointer = FUNCTION_POINTER.match(text)
    if pointer:
        return Declarator(pointer[1], "(*)", re.findall(r"\[(.*?)\]", text[: text.index(")")]))
    plain = re.fullmatch(r"([\w *]*[ *])(\w+)((?:\[[^\]]*\])*)", text)
    if not plain:
        sys.exit(f"the compiler cannot describe '{text}'")
    spelling = re.sub(r"\*[\w ]+$", "*", plain[1].strip())
    return Declarator(plain[2], spelling, re.findall(r"\[(.*?)\]", plain[3]))


def parameter_list(kernels: Kernels, name: str) -> tuple[str, list[str]]:
    """Gives the result and the parameters of a kernel, as its header declares them."""
    code = kernels.prototypes[name].code
    if "(" not in code:
        code = kernels.named[code.split()[-2]].code
    result = code[: code.index("(")].split()[-2]
    if result not in ("void", "int"):
        sys.exit(f"{name} returns neither void nor int, so it cannot be a layer")
    return result, split_list(code[code.index("(") + 1 : code.rindex(")")], ",")


class Types:
    """The rows of the tables of types and of members."""

    def __init__(self, kernels: Kernels, numbers: dict[Definition, int]) -> None:
        self.kernels = kernels
        self.numbers = numbers
        self.rows: list[str] = []
        self.members: list[str] = []
        self.index: dict[str, int] = {}

    def add_members(self, rows: list[str]) -> str:
        self.members += rows
        return f"{len(self.members) - len(rows)}, {len(rows)}"

    def of(self, spelling: str, extents: list[str]) -> int:
        if not spelling.endswith("*"):
            spelling = re.sub(r"\b(const|struct) ", "", spelling)
        key = spelling + "".join(f"[{extent}]" for extent in extents)
        if key not in self.index:
            self.index[key] = len(self.rows)
            self.rows.append("")
            kind, size, target, members = self.describe(spelling, extents)
            known = self.kernels.named.get(key)
            definition = self.numbers[known] if known else NO_DEFINITION
            row = f'{{"{key}", ONNXI_C_{kind}, {size}, {target}, {definition}, {members}}}'
            self.rows[self.index[key]] = row
        return self.index[key]

    def describe(self, spelling: str, extents: list[str]) -> tuple[str, str, int, str]:
        """Gives a type's kind, size, target and members."""
        size = "sizeof(onnxi_any_function)" if spelling == "(*)" else f"sizeof({spelling})"
        if extents:
            size += "".join(f" * ({extent})" for extent in extents)
            return "ARRAY", size, self.of(spelling, extents[1:]), "0, 0"
        if spelling == "(*)":
            return "FUNCTION", size, 0, "0, 0"
        if spelling.endswith("*"):
            pointee = spelling[:-1].strip()
            known = self.kernels.named.get(pointee)
            if known and "{" not in known.code and "(" in known.code:
                return "FUNCTION", size, 0, "0, 0"
            return "POINTER", size, self.of(pointee, []), "0, 0"
        for kind, pattern in NUMBERS.items():
            if re.fullmatch(pattern, spelling):
                return kind, "1" if kind == "VOID" else size, 0, "0, 0"
        return self.describe_named(spelling)

    def describe_named(self, name: str) -> tuple[str, str, int, str]:
        named = self.kernels.named
        definition = named.get(f"struct {name}") or named.get(name)
        if not definition or definition.path.suffix != ".h" or "union" in definition.code.split():
            sys.exit(f"the compiler cannot describe the type {name}")
        code = definition.code.strip()
        if "{" not in code:
            alias = parse_declarator(" ".join(code.split()[1:]).rstrip(";"))
            return self.describe(alias.type, alias.extents)
        if re.match(r"typedef\s+enum\b", code):
            rows = [f'{{"{value}", 0, {value}}}' for value in enumerators(code)]
            return "ENUM", f"sizeof({name})", 0, self.add_members(rows)
        fields = [parse_declarator(text) for text in split_list(between_braces(code), ";")]
        rows = [
            f'{{"{f.name}", {self.of(f.type, f.extents)}, offsetof({name}, {f.name})}}'
            for f in fields
        ]
        return "STRUCT", f"sizeof({name})", 0, self.add_members(rows)

    def of_parameters(self, parameters: list[str]) -> str:
        rows = []
        for parameter in map(parse_declarator, parameters):
            spelling = f"{parameter.type} *" if parameter.extents else parameter.type
            rows.append(f'{{"{parameter.name}", {self.of(spelling, [])}, 0}}')
        return self.add_members(rows)


@dataclass
class Wanted:
    """What the compiler's own source names."""

    layers: list[str]
    functions: list[str]  # Those that it names without calling them.
    structs: list[str]  # Those that it puts in flash.


def find_wanted(kernels: Kernels) -> Wanted:
    paths = [path for path in COMPILER.rglob("*.[ch]") if path.stem != "kernel_text"]
    code = "\n".join(blank_out(path.read_text()) for path in paths)
    layers = sorted({f"onnxi_{name}" for name in re.findall(r"\bonnxi_emit_(\w+)", code)})
    exported = {name for name in kernels.prototypes if name in kernels.named}
    for name in layers:
        if name not in exported:
            sys.exit(f"the compiler emits {name}, which is no kernel of extras/ops/kernels")
    functions = set(re.findall(r"\b(\w+)\b(?!\()", code)) & (exported | LIBM)
    in_flash = IDENTIFIER.findall(" ".join(re.findall(r"ONNXI_FLASH_STRUCTS\([^;]*", code)))
    types = {name for name in in_flash if name in kernels.named}
    structs = [name for name in types if "struct" in kernels.named[name].code.split()[:2]]
    return Wanted(layers, sorted(functions), sorted(structs))


def with_storage(storage: str, head: list[str]) -> list[str]:
    """Puts words before the head of a definition, and breaks its lines anew."""
    first, *others = re.split(r"(?<=,) ", " ".join(line.strip() for line in head))
    lines = [f"{storage} {first}"]
    indent = " " * (lines[0].find("(") + 1)
    for parameter in others:
        if len(f"{lines[-1]} {parameter}") <= LINE_WIDTH:
            lines[-1] += f" {parameter}"
        else:
            lines.append(indent + parameter)
    return lines


def carried_text(kernels: Kernels, definition: Definition, layers: list[str]) -> list[str]:
    """Gives the lines of a definition as generated code has them: static, and with comments."""
    lines = list(definition.lines)
    for part in definition.parts or [definition]:
        if part.kind in (Kind.FUNCTION, Kind.TABLE) and not part.is_static:
            storage = "static ONNXI_LAYER" if part.names[0] in layers else "static"
            first = lines.index(part.lines[0])
            end = first + part.code.split("{")[0].count("\n") + 1
            lines[first:end] = with_storage(storage, lines[first:end])
    names = dict.fromkeys(name for name in definition.names if name in kernels.prototypes)
    declared = [line for name in names for line in kernels.prototypes[name].comment]
    return declared + definition.comment + lines


def literal(line: str) -> str:
    return '"' + re.sub(r'["\\]|(?<=\?)\?', r"\\\g<0>", line) + '"'


def table(element: str, name: str, rows: list[str], last: str) -> list[str]:
    """An array that ends with the row `last`."""
    return [f"static const {element} {name}[] = {{", *(f"  {r}," for r in rows), f"  {last}}};", ""]


def text_tables(kernels: Kernels, numbers: dict[Definition, int], layers: list[str]) -> list[str]:
    lines: list[str] = []
    needs: list[int] = []
    need_rows = []
    rows = []
    for definition in numbers:
        text = carried_text(kernels, definition, layers)
        needed = [numbers[need] for need in kernels.needs(definition)]
        name = literal(definition.object_name) if definition.object_name else "NULL"
        spans = f"{len(lines)}, {len(text)}, {len(needs)}, {len(needed)}"
        rows.append(f"{{{name}, {spans}, {int(definition.is_conditional)}}}")
        lines += map(literal, text)
        needs += needed
        if needed:
            need_rows.append(", ".join(map(str, needed)))
    headers = {"math.h", "stddef.h", "stdint.h", "string.h"}
    headers.update(name for d in numbers for name in kernels.system_headers[d.path])
    return [
        *table("char *const", "carried_headers", [f'"{h}"' for h in sorted(headers)], "NULL"),
        *table("char *const", "carried_lines", lines, "NULL"),
        *table("uint16_t", "carried_needs", need_rows, "0"),
        *table("onnxi_c_definition", "carried_definitions", rows, "{NULL, 0, 0, 0, 0, 0}"),
    ]


def type_tables(kernels: Kernels, numbers: dict[Definition, int], wanted: Wanted) -> list[str]:
    types = Types(kernels, numbers)
    layers = []
    for name in wanted.layers:
        result, parameters = parameter_list(kernels, name)
        members = types.of_parameters(parameters)
        layers.append(
            f'{{"{name}", {numbers[kernels.named[name]]}, {int(result == "int")}, {members}}}'
        )
    for name in wanted.structs:
        types.of(name, [])
    functions = []
    for name in wanted.functions:
        definition = NO_DEFINITION if name in LIBM else numbers[kernels.named[name]]
        functions.append(f'{{"{name}", (onnxi_any_function){name}, {definition}}}')
    return [
        *table("onnxi_c_member", "carried_members", types.members, "{NULL, 0, 0}"),
        *table("onnxi_c_type", "carried_types", types.rows, "{NULL, ONNXI_C_VOID, 0, 0, 0, 0, 0}"),
        *table("onnxi_c_kernel", "carried_kernels", layers, "{NULL, 0, 0, 0, 0}"),
        *table("onnxi_c_function", "carried_functions", functions, "{NULL, NULL, 0}"),
    ]


def twin_head(kernels: Kernels, name: str) -> str:
    parameters = ["onnxi_compiler *compiler", *parameter_list(kernels, name)[1]]
    plain = re.sub(r"\*\w*(RESTRICT|restrict) ", "*", ", ".join(parameters))
    return f"onnxi_layer *onnxi_emit_{name.removeprefix('onnxi_')}({plain})"


def twin(kernels: Kernels, name: str, number: int) -> list[str]:
    addresses = ", ".join(f"&{parse_declarator(p).name}" for p in parameter_list(kernels, name)[1])
    return [
        f"{twin_head(kernels, name)} {{",
        f"  const void *const passed[] = {{{addresses}}};",
        f"  return onnxi_record_call(compiler, &carried_kernels[{number}], passed);",
        "}",
        "",
    ]


def header(kernels: Kernels, wanted: Wanted) -> list[str]:
    declared = [kernels.prototypes.get(name) for name in wanted.layers + wanted.functions]
    paths = {d.path for d in declared if d} | {kernels.named[s].path for s in wanted.structs}
    return [
        "/* The twins of the kernels, which record a call as a layer. Not public.",
        f" * {NOTICE} */",
        "/* clang-format off */",
        "#ifndef ONNXC_KERNEL_TEXT_H",
        "#define ONNXC_KERNEL_TEXT_H",
        "",
        *sorted(f'#include "../{path.relative_to(COMPILER.parent).as_posix()}"' for path in paths),
        '#include "compiler.h"',
        "",
        *(f"ONNX_LINKAGE {twin_head(kernels, name)};" for name in wanted.layers),
        "",
        "#endif",
        "/* clang-format on */",
    ]


def source(kernels: Kernels, wanted: Wanted) -> list[str]:
    names = wanted.layers + wanted.functions + wanted.structs
    names += [f"struct {name}" for name in wanted.structs]
    definitions = kernels.closure(kernels.named[name] for name in names if name in kernels.named)
    numbers = {definition: number for number, definition in enumerate(definitions)}
    return [
        "/* The kernels that generated code can carry, in the tables of writer.h.",
        f" * {NOTICE} */",
        "/* clang-format off */",
        '#include "kernel_text.h"',
        '#include "writer.h"',
        "",
        "#include <math.h>",
        "",
        *text_tables(kernels, numbers, wanted.layers),
        *type_tables(kernels, numbers, wanted),
        "const onnxi_kernel_tables *onnxi_carried(void) {",
        "  static const onnxi_kernel_tables tables = {",
        f"    carried_headers, carried_lines, carried_needs, carried_definitions, {len(numbers)},",
        "    carried_members, carried_types, carried_kernels, carried_functions};",
        "  return &tables;",
        "}",
        "",
        *(line for i, name in enumerate(wanted.layers) for line in twin(kernels, name, i)),
        "/* clang-format on */",
    ]


def main() -> None:
    kernels = Kernels()
    wanted = find_wanted(kernels)
    for name, write in (("kernel_text.h", header), ("kernel_text.c", source)):
        path = COMPILER / name
        text = "\n".join(write(kernels, wanted)) + "\n"
        if path.exists() and path.read_text() == text:
            continue
        if "--check" in sys.argv:
            sys.exit(f"{path.relative_to(ROOT)} is out of date; run `make generate`")
        path.write_text(text)


if __name__ == "__main__":
    main()
