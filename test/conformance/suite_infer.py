"""`infer` knows all that the reference knows, and nothing false; `check --full` agrees with it."""

import numpy as np
import onnx
from common import feeds_of, graphs_in, is_valid, onnxc, oracle, read_values
from onnx import helper


def tensor_type(kind):
    while kind.WhichOneof("value") in ("sequence_type", "optional_type"):
        kind = getattr(kind, kind.WhichOneof("value")).elem_type
    return kind.tensor_type


def sizes(info):
    """None for an unknown rank; else numbers, symbols and ''."""
    tensor = tensor_type(info.type)
    if tensor.HasField("shape"):
        return [d.dim_value if d.HasField("dim_value") else d.dim_param for d in tensor.shape.dim]


def declarations(model):
    return {info.name: info for info in [*model.graph.value_info, *model.graph.output]}


def inferred(model):
    onnx.save(model, "in.onnx")
    onnxc("infer", "in.onnx", "out.onnx")
    return onnx.load("out.onnx")


def assert_true_of(info, value, symbols):
    for array in value if isinstance(value, list) else [value]:
        if not isinstance(array, np.ndarray) or not tensor_type(info.type).elem_type:
            continue
        claim = f"{info.name}: {sizes(info)} is {array.dtype}{array.shape}"
        assert tensor_type(info.type).elem_type == helper.np_dtype_to_tensor_dtype(array.dtype), (
            claim
        )
        if sizes(info) is not None:
            assert len(sizes(info)) == array.ndim, claim
            for size, actual in zip(sizes(info), array.shape, strict=True):
                if size not in ("", "?", -1):
                    assert actual == (
                        symbols.setdefault(size, actual) if isinstance(size, str) else size
                    ), claim


def without_shapes(model):
    for graph in graphs_in(model.graph):
        del graph.value_info[:]
        for info in graph.output:
            if tensor_type(info.type).HasField("shape"):
                tensor_type(info.type).ClearField("shape")
    return model


def has_disputed_size(model):
    """The references disagree on the size of a dilated pool with SAME pads, so it stays open."""
    for node in model.graph.node:
        given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        is_same = given.get("auto_pad", b"").startswith(b"SAME")
        if node.op_type.endswith("Pool") and is_same and max(given.get("dilations", [1])) > 1:
            return True
    return False


def knows_what_the_reference_does(case):
    original = onnx.load(case.path)
    if is_valid(original, full=True):
        onnxc("check", "--full", case.path)
    model = without_shapes(onnx.load(case.path))
    reference = declarations(onnx.shape_inference.infer_shapes(model, data_prop=True))
    for info in model.graph.output:
        if info.type.HasField("tensor_type"):
            info.ClearField("type")
    ours = declarations(inferred(model))
    truth = {}
    for folder in case.data_sets():
        truth = read_values(folder, "output", original.graph.output)
        for name, value in truth.items():
            assert_true_of(ours[name], value, {})
    for name, info in reference.items():
        theirs, mine = sizes(info), name in ours and sizes(ours[name])
        if tensor_type(info.type).elem_type:
            assert tensor_type(ours[name].type).elem_type == tensor_type(info.type).elem_type, name
            assert ours[name].type.WhichOneof("value") == info.type.WhichOneof("value"), name
        try:
            assert_true_of(info, truth.get(name), {})
        except AssertionError:
            continue  # the reference is wrong
        if theirs is not None and not has_disputed_size(model):
            assert mine is not None and len(mine) == len(theirs), f"{name}: {mine}, not {theirs}"
            known = [(a, b) for a, b in zip(mine, theirs, strict=True) if isinstance(b, int)]
            assert all(a == b for a, b in known), f"{name}: {mine}, not {theirs}"


def known_sizes(model):
    names = {size for info in model.graph.input for size in sizes(info) or []}
    found = [size for info in declarations(model).values() for size in sizes(info) or []]
    return sum(isinstance(size, int) or size in names for size in found)


def agrees_with_a_run(case):
    if is_valid(str(case.path), full=True):
        onnxc("check", "--full", case.path)
    model = without_shapes(onnx.load(case.path))
    result = inferred(model)
    counts = (
        known_sizes(result),
        known_sizes(onnx.shape_inference.infer_shapes(model, data_prop=True)),
    )
    assert counts[0] >= counts[1], f"{counts[0]} sizes are known, and {counts[1]} to the reference"
    ours = declarations(result)
    model.graph.output.extend(
        onnx.ValueInfoProto(name=info.name) for info in result.graph.value_info
    )
    for folder in case.data_sets():
        feeds, symbols = feeds_of(model, folder), {}
        for info in model.graph.input:
            assert_true_of(info, feeds.get(info.name), symbols)
        for name, value in zip(ours, oracle(model).run(list(ours), feeds), strict=True):
            assert_true_of(ours[name], value, symbols)
    return counts


def checks(cases):
    for case in cases:
        if case.is_backend and "gradient" not in case.name:
            yield case.name, knows_what_the_reference_does, (case,)
        elif case.group == "models" and case.data_sets():
            yield case.name, agrees_with_a_run, (case,)


def summary(values):
    counts = [value for value in values.values() if value]
    if counts:
        ours, theirs = map(sum, zip(*counts, strict=True))
        print(f"infer: {ours} sizes known in the models, and {theirs} by the reference")
        assert ours > theirs
