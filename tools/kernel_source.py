"""Splits the kernels' source into top-level definitions, and finds what each one needs.

This is no C parser. It relies on the formatter's layout, and on these rules for compiled kernels:
a top-level #if block holds the variants of one function or macro, no macro defines a function,
and no two functions call each other.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from generated import ROOT

KERNELS = ROOT / "extras/ops/kernels"
COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])'""", re.S
)
IDENTIFIER = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*")
ATTRIBUTE = re.compile(r"__attribute__\s*\(\(.*?\)\)+")
FUNCTION_POINTER = re.compile(r"[^(){]*\(\s*\*\s*(?:const\s+)?(\w+)")


class Kind(Enum):
    MACRO = auto()
    TYPE = auto()
    FUNCTION = auto()
    TABLE = auto()
    PROTOTYPE = auto()
    VARIANTS = auto()  # An #if block.


@dataclass(eq=False)
class Definition:
    path: Path
    kind: Kind
    names: list[str]  # The body of `struct x` has the name "struct x".
    comment: list[str]
    lines: list[str]
    code: str  # The lines with blanks for comments and literals.
    parts: list["Definition"] = field(default_factory=list)  # What an #if block holds.

    @property
    def is_conditional(self) -> bool:
        return re.search(r"^\s*#\s*if", self.code, re.M) is not None

    @property
    def object_name(self) -> str | None:
        """The name of the function or table that this defines for every target."""
        variants = self.parts if re.search(r"^#else", self.code, re.M) else [self]
        is_object = all(variant.kind in (Kind.FUNCTION, Kind.TABLE) for variant in variants)
        return self.names[0] if is_object and len(set(self.names)) == 1 else None

    @property
    def is_static(self) -> bool:
        return re.match(r"[^(={]*\bstatic\b", ATTRIBUTE.sub("", self.code)) is not None


def blank_out(text: str) -> str:
    """Puts spaces for comments and literals, and keeps the lines."""
    return COMMENT_OR_LITERAL.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def split_list(text: str, separator: str) -> list[str]:
    """Splits at the separators that stand outside of all brackets."""
    items = [""]
    depth = 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == separator and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [" ".join(item.split()) for item in items if item.strip()]


def between_braces(code: str) -> str:
    return code[code.index("{") + 1 : code.rindex("}")]


def enumerators(code: str) -> list[str]:
    return [IDENTIFIER.findall(item)[0] for item in split_list(between_braces(code), ",")]


def declared_name(code: str) -> str:
    pointer = FUNCTION_POINTER.match(code)
    if pointer:
        return pointer[1]
    return str(IDENTIFIER.findall(re.split(r"[(\[=;]", code)[0])[-1])


def type_names(code: str) -> list[str]:
    if "{" not in code:
        return [declared_name(code)]
    names = IDENTIFIER.findall(code[code.rindex("}") :])
    tag = re.match(r"(?:typedef\s+)?(?:struct|union|enum)\s+(\w+)", code)
    if tag:
        names.append(f"struct {tag[1]}")
    if re.match(r"(typedef\s+)?enum\b", code):
        names += enumerators(code)
    return names


def classify(code: str) -> tuple[Kind, list[str]]:
    code = ATTRIBUTE.sub("", code).strip()
    macro = re.match(r"#\s*define\s+(\w+)", code)
    if macro:
        return Kind.MACRO, [macro[1]]
    if re.match(r"typedef\b|(struct|union|enum)\s*\w*\s*[{;]", code):
        return Kind.TYPE, type_names(code)
    if code.endswith("}"):
        return Kind.FUNCTION, [declared_name(code)]
    return Kind.TABLE if "=" in code else Kind.PROTOTYPE, [declared_name(code)]


def end_of_definition(code: list[str], first: int) -> int:
    """Gives the number of the line after the definition that starts at `first`."""
    is_block = code[first].startswith("#if")
    is_directive = code[first].startswith("#")
    depth = 0
    for number in range(first, len(code)):
        line = code[number].strip()
        if is_block:
            depth += line.startswith("#if") - line.startswith("#endif")
            is_last = depth == 0
        elif is_directive:
            is_last = not line.endswith("\\")
        else:
            depth += line.count("{") - line.count("}")
            is_last = (depth == 0 and line.endswith((";", "}"))) or code[number].startswith("}")
        if is_last:
            return number + 1
    sys.exit(f"the definition that starts with '{code[first]}' has no end")


def split(path: Path, lines: list[str], code: list[str]) -> Iterator[Definition]:
    comment: list[str] = []
    first = 0
    while first < len(lines):
        if not code[first].strip():
            comment = [*comment, lines[first]] if lines[first].strip() else []
            first += 1
            continue
        end = end_of_definition(code, first)
        while end < len(lines) and lines[end].startswith(" ") and not code[end].strip():
            end += 1  # The comment behind the definition goes on.
        text = "\n".join(code[first:end])
        if comment and comment[0].startswith("/* ----"):
            comment = []
        if text.startswith("#if"):
            parts = list(split(path, lines[first + 1 : end - 1], code[first + 1 : end - 1]))
            names = [name for part in parts for name in part.names]
            yield Definition(path, Kind.VARIANTS, names, comment, lines[first:end], text, parts)
        elif not text.startswith("#") or re.match(r"#\s*define", text):
            yield Definition(path, *classify(text), comment, lines[first:end], text)
        comment = []
        first = end


def without_guard(text: str) -> str:
    guarded = re.search(r"^#ifndef ONNXC_\w+_H\n#define \w+\n(.*)^#endif", text, re.M | re.S)
    return guarded[1] if guarded else text


class Kernels:
    """All definitions of extras/ops/kernels but those of simd/."""

    def __init__(self) -> None:
        self.definitions: list[Definition] = []
        self.prototypes: dict[str, Definition] = {}
        self.system_headers: dict[Path, list[str]] = {}
        for path in [*sorted(KERNELS.rglob("*.h")), *sorted(KERNELS.rglob("*.c"))]:
            self.read(path)
        self.position = {definition: i for i, definition in enumerate(self.definitions)}
        self.named: dict[str, Definition] = {}
        for definition in self.definitions:
            for name in definition.names:
                if self.named.setdefault(name, definition) is not definition:
                    sys.exit(f"{definition.path}: {name} is also in {self.named[name].path}")

    def read(self, path: Path) -> None:
        """Reads a file once, after those that it includes."""
        if path in self.system_headers or "simd" in path.relative_to(KERNELS).parts:
            return
        text = without_guard(path.read_text())
        unconditional = re.sub(r"^#if.*?^#endif", "", text, flags=re.M | re.S)
        self.system_headers[path] = re.findall(r"^#include <(.*)>", unconditional, re.M)
        for included in re.findall(r'^#include "(.*)"', text, re.M):
            self.read((path.parent / included).resolve())
        for definition in split(path, text.split("\n"), blank_out(text).split("\n")):
            if definition.kind is Kind.PROTOTYPE:
                self.prototypes[definition.names[0]] = definition
            else:
                self.definitions.append(definition)

    def needs(self, definition: Definition) -> list[Definition]:
        names = IDENTIFIER.findall(definition.code)
        names += [f"struct {name}" for name in names]
        found = {self.named[name] for name in names if name in self.named}
        if definition.is_conditional:
            # An #if block that defines nothing includes a header for the variants in its file.
            found |= {d for d in self.definitions if d.path == definition.path and not d.names}
        return sorted(found - {definition}, key=self.position.__getitem__)

    def closure(self, roots: Iterable[Definition]) -> list[Definition]:
        """Gives the roots and all that they need, in an order that compiles."""
        reached: dict[Definition, list[Definition]] = {}
        waiting = list(roots)
        while waiting:
            definition = waiting.pop()
            if definition not in reached:
                reached[definition] = self.needs(definition)
                waiting += reached[definition]
        ordered: list[Definition] = []

        def place(definition: Definition) -> None:
            for need in reached.pop(definition):
                # A type only points to one that follows it.
                follows = self.position[need] > self.position[definition]
                if need in reached and not (follows and definition.kind is Kind.TYPE):
                    place(need)
                elif need.kind is Kind.FUNCTION and need not in ordered:
                    sys.exit(f"{need.path}: {need.names[0]} is recursive through another function")
            ordered.append(definition)

        for definition in self.definitions:
            if definition in reached:
                place(definition)
        return ordered
