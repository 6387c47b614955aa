"""The cases on which a release went wrong go through check, run, infer and optimize."""

import shutil
from pathlib import Path

import onnx
from common import assert_expected, onnxc, tolerance
from rules import assert_checks_agree, assert_no_less_valid, onnxruntime_passes


def gives_expected(case, path):
    """The model at `path` gives the case's outputs in our session."""
    shutil.copytree(case.folder, "case", copy_function=shutil.copyfile)
    Path("case").chmod(0o755)
    shutil.copyfile(path, "case/model.onnx")
    rtol, atol, _ = tolerance(case, onnx.load(case.path))
    done = onnxc("test", "case", "--rtol", rtol, "--atol", atol, "--share", 0, check=False)
    assert not done.returncode, done.stdout.decode().splitlines()[0]


def rewritten(case, command):
    onnxc(command, case.path, "out.onnx")
    assert_no_less_valid(case.path, "out.onnx")
    assert_checks_agree("out.onnx")
    gives_expected(case, "out.onnx")
    if onnxruntime_passes(case):
        assert_expected(case, Path("out.onnx"))


def checks(cases):
    for case in cases:
        if case.group == "faults":
            yield f"{case.name} check", assert_checks_agree, (case.path,)
            yield f"{case.name} run", gives_expected, (case, case.path)
            yield f"{case.name} infer", rewritten, (case, "infer")
            yield f"{case.name} optimize", rewritten, (case, "optimize")
