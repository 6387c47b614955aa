"""External data goes both ways between onnxc and Python's onnx."""

from pathlib import Path

import numpy as np
import onnx
from common import onnxc
from onnx import TensorProto, helper, numpy_helper
from samples import info, model_of


def weights(name, size):
    return numpy_helper.from_array(np.arange(size, dtype=np.float32) + len(name), name)


def make_model():
    """Weights in a graph, a subgraph, an attribute and a function."""

    def constant(name):
        return helper.make_node("Constant", [], [name], value=weights(name, 700))

    inner = helper.make_graph([], "inner", [], [info("in")], [weights("in", 600)])
    imports = [helper.make_opsetid("", 18)]
    function = helper.make_function("my", "F", [], ["body"], [constant("body")], imports)
    nodes = [constant("three"), helper.make_node("F", ["w"], ["y"], domain="my", graph=inner)]
    typed = helper.make_tensor("typed", TensorProto.INT16, [900], range(-450, 450))
    tensors = [weights("w", 500), weights("little", 3), typed]
    return model_of(nodes, [], [info("y")], [function], initializer=tensors)


def values_of(model):
    nodes = model.graph.node
    tensors = [*model.graph.initializer, nodes[0].attribute[0].t]
    tensors += [nodes[1].attribute[0].g.initializer[0], model.functions[0].node[0].attribute[0].t]
    return [numpy_helper.to_array(tensor).tolist() for tensor in tensors]


def moves(saved_as, out, options):
    Path("other").mkdir()
    Path("sub").mkdir()
    onnx.save(make_model(), "in.onnx", size_threshold=0, convert_attribute=True, **saved_as)
    for _ in range(2):
        onnxc("convert", "in.onnx", out, *options)
        onnx.checker.check_model(out)
        assert values_of(onnx.load(out)) == values_of(make_model())
        assert values_of(onnx.load("in.onnx")) == values_of(make_model())
    first = onnx.load(out, load_external_data=False).graph.initializer[0]
    is_external = options == ["--external-data"] or bool(saved_as and not options)
    assert first.data_location == is_external


def checks(_cases):
    external = {"save_as_external_data": True}
    forms = {
        "inline": {},
        "one file": {**external, "location": "weights.bin"},
        "our name": {**external, "location": "in.onnx.data"},
        "subfolder": {**external, "location": "sub/weights.bin"},
        "a file each": {**external, "all_tensors_to_one_file": False},
    }
    for form, saved_as in forms.items():
        for out in ["in.onnx", "out.onnx", "other/in.onnx", "other/né e..onnx"]:
            for options in [[], ["--external-data"], ["--inline-data"]]:
                yield f"{form} to {out} {' '.join(options)}", moves, (saved_as, out, options)
