"""run.py COMMIT...: what each of these releases offered still works.

A release is read from git, so its own headers, manual and examples say what it offered.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ONNXC_BUILD", "build")).resolve()
CORE = ["onnx.c", "wire.c", "passes.c"]


def output_of(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert not done.returncode, f"{' '.join(map(str, command))[:200]}: {done.stderr[:2000]}"
    return done.stdout


def headers_of(tree):
    return [tree / "onnx.h", *sorted(tree.glob("extras/*/onnx_*.h"))]


def include_flags(tree):
    return [f"-I{header.parent}" for header in headers_of(tree)]


def preprocessed(tree, *flags):
    source = "".join(f'#include "{header.name}"\n' for header in headers_of(tree))
    return output_of("clang", "-std=c99", *include_flags(tree), *flags, "-xc", "-", input=source)


def type_of(declaration):
    """The type's text, without the place in the source that names an anonymous struct."""
    return re.sub(r"\(unnamed[^)]*\)", "", declaration["type"]["qualType"])


def enumerators(declaration):
    value = 0
    for item in declaration.get("inner", []):
        if item["kind"] != "EnumConstantDecl":
            continue
        explicit = re.search(r'"value": "(-?\d+)"', json.dumps(item))
        value = int(explicit[1]) if explicit else value
        yield item["name"], value
        value += 1


def declarations(tree):
    """Each public name, with what a program may rely on: its type, its value or its position."""
    tree_text = preprocessed(tree, "-fsyntax-only", "-Xclang", "-ast-dump=json")
    found = {}
    for declaration in json.loads(tree_text)["inner"]:
        kind, name = declaration["kind"], declaration.get("name", "")
        if kind == "EnumDecl":
            found |= {f"enumerator {name}": value for name, value in enumerators(declaration)}
        elif kind == "FunctionDecl":
            found[f"function {name}"] = type_of(declaration)
        elif kind == "TypedefDecl":
            found[f"type {name}"] = type_of(declaration)
        elif kind == "RecordDecl":
            fields = [item for item in declaration.get("inner", []) if item["kind"] == "FieldDecl"]
            for position, field in enumerate(fields):
                found[f"field {name}.{field.get('name')}"] = (position, type_of(field))
    for macro in re.findall(r"#define (\w+)", preprocessed(tree, "-E", "-dM")):
        found[f"macro {macro}"] = "defined"
    return {name: fact for name, fact in found.items() if name.split()[1].lower()[:4] == "onnx"}


def declarations_hold(release):
    now = declarations(ROOT)
    symbols = output_of("nm", "--defined-only", BUILD / "libonnxc.a").split()
    for name, fact in declarations(release).items():
        assert now.get(name) == fact, f"{name} was {fact}, and is {now.get(name)}"
        kind, identifier = name.split()
        assert kind != "function" or identifier in symbols, f"{name} is not in the library"


def options_in(help_text):
    """Each option, and whether it takes a value."""
    rows = re.findall(r"^  (--[\w-]+)( \S+)?  ", help_text, re.M)
    return {(option, bool(value)) for option, value in rows}


def commands_hold(release):
    manual = (release / "docs/command-line.md").read_text()
    commands = re.findall(r"```\n(Usage: onnxc (\w+).*?)```", manual, re.S)
    assert commands, "the release's manual lists no command"
    for old_help, command in commands:
        new_help = output_of(BUILD / "onnxc", command, "--help")
        assert new_help.splitlines()[0].split() == old_help.splitlines()[0].split(), command
        lost = options_in(old_help) - options_in(new_help)
        assert not lost, f"onnxc {command} has lost {lost}"


def passes_hold(release):
    manual = (release / "docs/passes.md").read_text()
    table = manual[manual.index("BEGIN passes") : manual.index("END passes")]
    names = re.findall(r"^\| `(\w+)`", table, re.M)
    assert names, "the release's manual lists no pass"
    output_of(BUILD / "examples/gemm")
    output_of(BUILD / "onnxc", "optimize", "gemm.onnx", "out.onnx", "--passes", ",".join(names))


def examples_work(release):
    """Every example builds. Those that take no argument run too."""
    for example in sorted(release.glob("examples/*.c")):
        library = [BUILD / "libonnxc.a", "-lm"]
        output_of("cc", "-std=c99", "-Werror", *include_flags(ROOT), example, *library)
        if "argv" not in example.read_text():
            output_of("./a.out")


def vendor(folders, program, *flags):
    """Builds a program from a copy of the core and just these folders, as the manual says."""
    copy = Path(tempfile.mkdtemp(dir="."))
    for name in ["onnx.h", *CORE]:
        shutil.copy(ROOT / name, copy)
    sources = [copy / name for name in CORE]
    for folder in folders:
        shutil.copytree(ROOT / "extras" / folder, copy / folder)
        sources += sorted((copy / folder).glob("*.c"))
    includes = [f"-I{copy / folder}" for folder in [".", *folders]]
    output_of("cc", "-std=c99", "-Werror", *includes, *program, *sources, *flags)
    output_of("./a.out")


def vendoring_works(release):
    program = [release / "test/packaging/user.c", release / "test/packaging/other.c"]
    vendor([], program)
    vendor(["files"], program)
    vendor(["ops", "simplify"], program, "-lm")
    vendor(["ops", "session"], program, "-DALL", "-lm")


def main():
    checks = [declarations_hold, commands_hold, passes_hold, examples_work, vendoring_works]
    passed = failed = 0
    for commit in sys.argv[1:]:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall("release")
            for check in checks:
                try:
                    check(Path(folder) / "release")
                    passed += 1
                except AssertionError as error:
                    print(f"FAIL {commit}: {check.__name__}: {error}")
                    failed += 1
            os.chdir(ROOT)
    print(f"compatibility: {passed} passed, {failed} failed")
    sys.exit(failed > 0 or not passed)


if __name__ == "__main__":
    main()
