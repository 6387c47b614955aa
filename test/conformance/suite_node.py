"""The backend tests pass at their own tolerance, or are refused, in both targets.

A test may fail only where onnxruntime does not pass it either, or through rounding between nodes.
"""

import collections

import onnx
from common import onnxc
from rules import onnxruntime_passes, rounds_halves_between_nodes

LEAST_PASSED = 2100
LEAST_PASSED_IN_STATIC = 1700


def verdict(case, target):
    done = onnxc("test", case.folder, "--target", target, "--share", 0, check=False)
    line = done.stdout.decode().splitlines()[0]
    if line.startswith("ok"):
        return "passed"
    if line.startswith("REFUSED") or (target == "static" and "static session" in line):
        assert case.group == "node" or target == "static" or "Gradient" in line, line
        return "refused"
    if rounds_halves_between_nodes(onnx.load(case.path)):
        assert "values differ" in line, line
        return "rounded"
    assert case.group == "node" and not onnxruntime_passes(case), line.split(": ", 1)[-1]
    return "failed, as in onnxruntime"


def checks(cases):
    for case in cases:
        if case.is_backend and case.data_sets():
            yield case.name, verdict, (case, "cpu")
            yield f"static/{case.name}", verdict, (case, "static")


def summary(values):
    for prefix, least in ("node/", LEAST_PASSED), ("static/node/", LEAST_PASSED_IN_STATIC):
        counts = collections.Counter(v for name, v in values.items() if name.startswith(prefix))
        print(f"{prefix[:-1]}: {dict(counts.most_common())}")
        assert counts["passed"] >= least
