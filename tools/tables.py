"""Writes the docs' lists from the tables in the product, by way of the command."""

import os
import re
import subprocess

from generated import ROOT, update

# The groups are an operator's name, its kernel, and the rest of its row.
OPERATOR_ROW = re.compile(
    r'^\w*OPERATOR\w*\((?:"[\w.]+",\s*)?(\w+),\s*\w+,\s*(\w+),([^)]*)\)', re.M
)


def onnxc(*args: str) -> list[str]:
    program = os.path.join(os.environ.get("ONNXC_BUILD", "build"), "onnxc")
    return subprocess.check_output([program, *args], text=True).splitlines()


def operator_table() -> list[str]:
    families: dict[str, list[str]] = {}
    for file in sorted((ROOT / "extras/ops").glob("*/**/*.c")):
        rows = OPERATOR_ROW.findall(file.read_text())
        for name, kernel, rest in rows:
            runs = kernel != "NULL" or "ONNX_VIEW" in rest
            families.setdefault(file.relative_to(ROOT / "extras/ops").as_posix(), []).append(
                name if runs else f"{name} (rule only)"
            )
    declared = set(re.findall(r"X\((\w+)\)", (ROOT / "extras/ops/onnx_ops.h").read_text()))
    assert declared == {name.split()[0] for names in families.values() for name in names}
    lines = [f"| `{file}` | {', '.join(sorted(names))} |" for file, names in families.items()]
    return ["| File in `extras/ops` | Operators |", "| --- | --- |", *lines]


def main() -> None:
    rows = ["| `{}` | {} |".format(*line.split(maxsplit=1)) for line in onnxc("passes")]
    update("docs/passes.md", "passes", ["| Pass | Does |", "| --- | --- |", *rows])
    usage = onnxc("--help")
    lines = []
    manual = []
    for row in usage[usage.index("Commands:") + 1 :]:
        if not row:
            break
        name = row.split()[0]
        text = onnxc(name, "--help")
        lines += [f"## {name}", "", "```", *text, "```", ""]
        manual += [f".SS {name}", ".nf", *(line.replace("-", "\\-") for line in text), ".fi"]
    update("docs/command-line.md", "commands", lines)
    update("docs/onnxc.1", "commands", manual)
    update("docs/operators.md", "operators", operator_table())


if __name__ == "__main__":
    main()
