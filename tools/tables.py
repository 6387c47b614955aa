"""Writes the docs' lists from the tables in the product, by way of the command."""

import os
import subprocess

from generated import update


def onnxc(*args: str) -> list[str]:
    program = os.path.join(os.environ.get("ONNXC_BUILD", "build"), "onnxc")
    return subprocess.check_output([program, *args], text=True).splitlines()


def main() -> None:
    rows = ["| `{}` | {} |".format(*line.split(maxsplit=1)) for line in onnxc("passes")]
    update("docs/passes.md", "passes", ["| Pass | Does |", "| --- | --- |", *rows])
    usage = onnxc("--help")
    lines = []
    for row in usage[usage.index("Commands:") + 1 :]:
        if not row:
            break
        lines += [f"## {row.split()[0]}", "", "```", *onnxc(row.split()[0], "--help"), "```", ""]
    update("docs/command-line.md", "commands", lines)


if __name__ == "__main__":
    main()
