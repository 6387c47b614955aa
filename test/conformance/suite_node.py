"""The backend tests give their expected outputs, or are refused, in both targets; none is wrong."""

import re

import onnx
from common import onnxc

RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


# Tests whose expected outputs are at fault, and which onnxruntime does not pass either: made with
# an epsilon that the node does not carry; holding rounding noise above the tolerance where the
# result is 0; and wrapping around where the specification saturates.
FAULTY_DATA = r"adam_multiple|dft_inverse|qlinearmatmul_.D_int8"


def passes(case, target):
    """Returns whether it does; a refusal is no fault. Random operators have unit tests."""
    operators = {node.op_type for node in onnx.load(case.path).graph.node}
    line = (
        onnxc("test", case.folder, "--target", target, check=False).stdout.decode().splitlines()[0]
    )
    if target == "static" and "static session" in line:
        return False
    drawn = (operators & RANDOM or "training_dropout" in case.name) and "values differ" in line
    assert line.startswith(("ok", "REFUSED")) or drawn or re.search(FAULTY_DATA, case.name), (
        line.split(": ", 1)[-1]
    )
    assert case.group == "node" or line.startswith("ok") or "Gradient" in operators, line
    return line.startswith("ok")


def checks(cases):
    for case in cases:
        if case.is_backend and case.data_sets():
            yield case.name, passes, (case, "cpu")
            yield f"static/{case.name}", passes, (case, "static")


def summary(values):
    passed = sum(value for name, value in values.items() if name.startswith("node/"))
    print(f"node: {passed} of the node tests pass")
    planned = sum(value for name, value in values.items() if name.startswith("static/node/"))
    print(f"node: {planned} of them in a static session")
    assert passed >= 1560 and planned >= 1300
