"""Compiles the C code in the README and the docs, and follows their links to files.

A block with an #include is a whole file. Any other is the body of a function that is given a
context `ctx` and a model `model`.
"""

import re
import subprocess
import sys

from generated import ROOT


def main() -> None:
    headers = [ROOT / "onnx.h", *sorted(ROOT.glob("extras/*/onnx_*.h"))]
    command = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wno-unused", "-Werror", "-fsyntax-only"]
    command += [f"-I{header.parent}" for header in headers]
    prelude = "".join(f'#include "{header.name}"\n' for header in headers)
    faults = 0
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text()
        for block in re.finditer(r"```c\n(.*?)```", text, re.S):
            code = f'#line {text.count(chr(10), 0, block.start()) + 2} "{page}"\n{block[1]}'
            if "#include" not in code:
                code = (
                    f"{prelude}void body(onnx_context *ctx, onnx_model *model) {{ {{\n{code}}} }}\n"
                )
            faults += subprocess.run([*command, "-x", "c", "-"], input=code.encode()).returncode
        for target in re.findall(r"\]\(([\w./-]+)[)#]", text):
            if not (page.parent / target).exists():
                print(f"{page}: there is no {target}")
                faults += 1
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
