"""Generated code of whole models: right on the board and the host, portable and self-contained."""

import os
import re
from pathlib import Path

from common import assert_same, onnxc, oracle
from firmware import BigEndian, Host, call, compiled_tolerance, data_sets, generate, run_case


def words(text):
    return text.split()


MODELS = words("""
    micro-kws-fp32 micro-kws-qdq micro-kws-qoperator mnist-cntk mnist-cntk-int8 mnist-keras gtcrn
    hand-gesture-lstm hand-keypoint taxinet mobilenetv2-op13-qdq ppocr-cls vit-op17
    lstm-op13-dynamic unet-op13-dynamic xgboost-wine
    mlperf-kws mlperf-resnet8 mlperf-vww mlperf-ad
""")
# Between them, these use the kernels of every family.
SAMPLES = words("""
    mlperf-kws micro-kws-qoperator mnist-cntk-int8 gtcrn lstm-op13-dynamic xgboost-wine
""")

SANITIZERS = "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all"
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
C99 = ["-std=c99"]
CPP11 = ["-std=c++11", "-x", "c++"]
CORTEX_M0 = ["arm-none-eabi-gcc", "-mcpu=cortex-m0", "-mthumb"]
# The RISC-V compiler has no C library, so it borrows newlib's headers.
RISC_V = ["clang", "--target=riscv32-unknown-elf", "-idirafter", "/usr/include/newlib"]
FLOAT_FUNCTIONS = words("""
    acos acosh asin asinh atan atanh ceil copysign cos cosh erf exp expm1 fabs floor fmax fmin fmod
    log log1p lrint nearbyint pow rint round sin sinh sqrt tan tanh trunc
""")
LIBRARY = {"memcpy", "memset", *(f"{name}f" for name in FLOAT_FUNCTIONS)}
HELPER = re.compile(r"__aeabi_|__gnu_thumb1_case_|__cl[zr]|__ctz")
DOUBLE_HELPER = re.compile(r"__aeabi_(c?d|\w+2d$)")


def generate_for(case, folder, *options):
    return generate(case.path, folder, data_sets(case.folder)[0][0], *options)


def right_on_the_board(case):
    expected = [outputs for _, outputs in data_sets(case.folder)]
    assert_same(run_case(case.folder), expected, compiled_tolerance(case))


def right_under_sanitizers(case):
    os.environ.update(CC="clang", CFLAGS=SANITIZERS)
    rtol, atol, share = (f"{number:.9f}" for number in compiled_tolerance(case))
    options = ["--target", "compiled", "--rtol", rtol, "--atol", atol, "--share", share]
    done = onnxc("test", case.folder, *options, check=False)
    assert done.returncode == 0, done.stdout.decode() + done.stderr


def right_when_big_endian(case):
    feeds, expected = data_sets(case.folder)[0]
    outputs = BigEndian(generate_for(case, ".")).run([feeds], [expected])
    assert_same(outputs, [expected], compiled_tolerance(case))


def compiles_without_warnings(case):
    generate_for(case, ".")
    for compiler in (["gcc", *C99], ["clang", *C99], ["g++", *CPP11], ["clang++", *CPP11]):
        call(".", *compiler, *WARNINGS, "-fsyntax-only", "model.c")
    call(".", *RISC_V, *C99, *WARNINGS, "-c", "model.c")


def is_self_contained(case):
    """Cortex-M0 has no FPU, so any arithmetic in double shows as a call of a helper."""
    generate_for(case, ".")
    call(".", *CORTEX_M0, *C99, *WARNINGS, "-O1", "-c", "model.c")
    for line in call(".", "arm-none-eabi-nm", "model.o").splitlines():
        kind, name = line.split()[-2:]
        if kind == "U":
            is_helper = HELPER.match(name) and not DOUBLE_HELPER.match(name)
            assert name in LIBRARY or is_helper, f"it needs {name}"
        else:
            assert kind in "TtRr", f"{name} is mutable"
            assert kind.islower() or name.startswith("model_"), f"it exports {name}"


def gives_the_same_files(case):
    for folder in ("first", "second"):
        generate_for(case, folder)
    for name in ("model.c", "model.h"):
        assert Path("first", name).read_bytes() == Path("second", name).read_bytes(), name


# Runs the models in turn in one arena, twice, and saves their first outputs of the second round.
SHARING_PROGRAM = """
#include "a.h"
#include "b.h"
#include <stdio.h>
#define LARGER (A_ARENA_SIZE > B_ARENA_SIZE ? A_ARENA_SIZE : B_ARENA_SIZE)
static char arena[LARGER] __attribute__((aligned(16)));
#define RUN(name, size)                                                      \\
  file = fopen(#name ".in", "rb");                                           \\
  if (!fread(name##_input(arena, 0), 1, LARGER, file)) return 1;             \\
  if (name##_run(arena)) return 1;                                           \\
  file = fopen(#name ".out", "wb");                                          \\
  if (!fwrite(name##_output(arena, 0), size, 1, file) || fclose(file)) return 1;
int main(void) {
  FILE *file;
  for (int round = 0; round < 2; round++) {
    RUN(a, A_BYTES)
    RUN(b, B_BYTES)
  }
  return 0;
}
"""


def share_an_arena(first, second):
    alone = {}
    for name, case in (("a", first), ("b", second)):
        feeds, expected = data_sets(case.folder)[0]
        (outputs,) = Host(generate_for(case, name)).run([feeds], [expected])
        (alone[name],) = (value.tobytes() for value in outputs.values())
        (value,) = feeds.values()
        Path(f"{name}.in").write_bytes(value.tobytes())
        generate_for(case, ".", "--name", name)
    Path("main.c").write_text(SHARING_PROGRAM)
    sizes = [f"-D{name.upper()}_BYTES={len(output)}" for name, output in alone.items()]
    call(".", "cc", *sizes, "main.c", "a.c", "b.c", "-lm", "-o", "both")
    call(".", "./both")
    for name, output in alone.items():
        assert Path(f"{name}.out").read_bytes() == output, f"model {name} gives another result"


def keeps_its_state(case):
    """Each output named X_out is the next value of the input X, which starts as zeros."""
    feeds, expected = data_sets(case.folder)[0]
    states = {name: name.removesuffix("_out") for name in expected if name.endswith("_out")}
    assert states
    signals = {name: value for name, value in feeds.items() if name not in states.values()}
    frames = [{name: value * gain for name, value in signals.items()} for gain in (1, -0.5, 2, 1)]

    session = oracle(case.path)
    carried = {name: feeds[name] * 0 for name in states.values()}
    fed_back = []
    for frame in frames:
        outputs = dict(zip(expected, session.run(list(expected), frame | carried), strict=True))
        carried = {states[name]: outputs.pop(name) for name in states}
        fed_back.append(outputs)

    options = [word for pair in states.items() for word in ("--state", "=".join(pair))]
    kept = Host(generate_for(case, ".", *options)).run(frames, fed_back)
    assert_same(kept, fed_back, compiled_tolerance(case))


def checks(cases):
    by_name = {case.folder.name: case for case in cases if case.group in ("models", "tiny")}
    for name, case in by_name.items():
        functions = [right_on_the_board, right_under_sanitizers] if name in MODELS else []
        if name in SAMPLES:
            functions += [compiles_without_warnings, is_self_contained]
            functions += [right_when_big_endian, gives_the_same_files]
        for function in functions:
            yield f"{case.name}: {function.__name__}", function, (case,)
    if "gtcrn" in by_name:
        yield "gtcrn: keeps_its_state", keeps_its_state, (by_name["gtcrn"],)
    pair = tuple(by_name.get(name) for name in ("mlperf-kws", "micro-kws-qdq"))
    if all(pair):
        yield "two models: share_an_arena", share_an_arena, pair
