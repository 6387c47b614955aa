"""Measures onnxc beside its peers in one run: run.py [--only A,B] [FOLDER...]

Each file named bench_*.py has a function `main(folders)` that prints a Markdown table.
"""

import argparse
import importlib
import os
import sys
from pathlib import Path

WARM_HEAP = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"

if __name__ == "__main__":
    if os.environ.get("GLIBC_TUNABLES") != WARM_HEAP:
        os.execve(
            sys.executable, [sys.executable, *sys.argv], {**os.environ, "GLIBC_TUNABLES": WARM_HEAP}
        )
    sys.path.append(str(Path(__file__).parent.parent / "conformance"))
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", default="")
    parser.add_argument("folders", nargs="*", type=Path)
    args = parser.parse_args()
    for file in sorted(Path(__file__).parent.glob("bench_*.py")):
        title = file.stem.removeprefix("bench_")
        if not args.only or title in args.only.split(","):
            print(f"\n## {title}\n")
            importlib.import_module(file.stem).main([folder.resolve() for folder in args.folders])
