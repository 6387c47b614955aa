"""Keeps a generated block of a source file current."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def update(path: str, name: str, lines: list[str]) -> None:
    """Puts `lines` between the file's BEGIN and END marks; with --check, only compares."""
    file = ROOT / path
    old = file.read_text().split("\n")
    first = next(i for i, line in enumerate(old) if f"BEGIN {name}" in line)
    last = next(i for i, line in enumerate(old) if f"END {name}" in line)
    new = old[: first + 1] + lines + old[last:]
    if "--check" not in sys.argv:
        file.write_text("\n".join(new))
    elif new != old:
        sys.exit(f"{path}: the block '{name}' is out of date; run `make generate`")
