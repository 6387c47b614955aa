"""What must hold for any model that the commands are given."""

import onnx
from common import assert_expected, is_valid, nodes_in, onnxc, oracle

HALVES = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}


def loads_in_onnxruntime(path):
    try:
        oracle(path)
    except Exception:
        return False
    return True


def onnxruntime_passes(case):
    try:
        assert_expected(case, case.path)
    except Exception:
        return False
    return True


def rounds_halves_between_nodes(model):
    """We round a 16-bit float after each node, and onnxruntime keeps it wide."""
    types = {info.type.tensor_type.elem_type for info in model.graph.output}
    return len(nodes_in(model)) > 1 and bool(types & HALVES)


def assert_no_less_valid(before, after):
    """What we write passes every check that its input passed, and loads if its input did."""
    for full in (False, True):
        if is_valid(str(before), full):
            onnx.checker.check_model(str(after), full_check=full)
    if loads_in_onnxruntime(before):
        oracle(after)


def assert_checks_agree(path):
    """`check` gives the reference's verdict, and `--full` refuses nothing that both run."""
    accepted = onnxc("check", path, check=False)
    assert (not accepted.returncode) == is_valid(str(path)), accepted.stderr or "it is accepted"
    if is_valid(str(path), full=True) and loads_in_onnxruntime(path):
        onnxc("check", path, "--full")
