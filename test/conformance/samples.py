"""Valid models with the parts that exported ones seldom have."""

import onnx
from onnx import TensorProto, helper


def info(name, shape=(2,), elem_type=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, elem_type, shape)


def floats(name, *values):
    return helper.make_tensor(name, TensorProto.FLOAT, [len(values)], values)


def sparse(name, index_shape, indices):
    indices = helper.make_tensor("", TensorProto.INT64, index_shape, indices)
    return helper.make_sparse_tensor(floats(name, 1, 2), indices, [2, 3])


def model_of(nodes, inputs, outputs, functions=(), **more):
    imports = [helper.make_opsetid("", 18), helper.make_opsetid("my", 1)]
    graph = helper.make_graph(nodes, "g", inputs, outputs, **more)
    return helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=11)


def with_sparse_tensors():
    nodes = [
        helper.make_node("Constant", [], ["c"], sparse_value=sparse("", [2], [1, 4])),
        helper.make_node("Use", ["c", "s"], ["y"], domain="my", all=[sparse("", [2], [0, 5])]),
    ]
    weights = [sparse("s", [2, 2], [0, 1, 1, 2])]
    return model_of(nodes, [], [info("y")], sparse_initializer=weights)


def with_functions():
    def branch(name):
        node = helper.make_node("LeakyRelu", ["a"], [name])
        node.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
        return helper.make_graph([node], name, [], [info(name)])

    imports = [helper.make_opsetid("", 17), helper.make_opsetid("my", 1)]
    body = [
        helper.make_node("Constant", [], ["w"], value=floats("", 1, 2)),
        helper.make_node("If", ["w"], ["x"], then_branch=branch("t"), else_branch=branch("e")),
        helper.make_node("Relu", ["x"], ["b"], domain="my"),
    ]
    default = [helper.make_attribute("axis", 1)]
    leaf = [helper.make_node("Neg", ["a"], ["b"])]
    functions = [
        helper.make_function("my", "x", ["a"], ["b"], body, imports, ["alpha"], default),
        helper.make_function("my", "Relu", ["a"], ["b"], leaf, imports, value_info=[info("b")]),
    ]
    call = helper.make_node("x", ["x"], ["y"], domain="my", alpha=0.5)
    return model_of([call], [info("x")], [info("y")], functions)


def with_other_types():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, ["N", None, 0], ["A", "B", "C"])
    types = [
        helper.make_optional_type_proto(helper.make_sequence_type_proto(tensor)),
        helper.make_map_type_proto(TensorProto.STRING, tensor),
        helper.make_sparse_tensor_type_proto(TensorProto.FLOAT, [2, 3]),
        onnx.TypeProto(opaque_type={"domain": "my", "name": "thing"}, denotation="TEXT"),
    ]
    inputs = [helper.make_value_info(f"x{i}", kind) for i, kind in enumerate(types)]
    values = {"one": tensor, "many": types, "ts": [floats("", 1)], "ss": ["a"], "fs": [0.1]}
    node = helper.make_node("Use", ["x0"], ["y"], domain="my", overload="o", **values)
    return model_of([node], inputs, [info("y")])


def with_training_and_devices():
    add = helper.make_node("Add", ["x", "w"], ["y"], doc_string="adds")
    shards = {"axis": 0, "simple_sharding": [{"dim_param": "N", "num_shards": 2}]}
    groups = [{"key": -1, "value": [0, 1]}]
    spec = {"device": [0, -1], "index_to_device_group_map": groups, "sharded_dim": [shards]}
    add.device_configurations.add(configuration_id="c", sharding_spec=[spec], pipeline_stage=1)
    model = model_of([add], [info("x")], [info("y")], initializer=[floats("w", 1, 2)])
    step = helper.make_graph([], "step", [], [info("v")], [floats("v", 3, 4)])
    model.training_info.append(helper.make_training_info(step, [("w", "v")], step, [("w", "v")]))
    model.configuration.add(name="c", num_devices=2, device=["a", "b"])
    model.graph.quantization_annotation.add(tensor_name="w")
    model.graph.initializer[0].segment.begin = 0
    model.graph.initializer[0].segment.end = 2
    helper.set_model_props(model, {"a": "1", "b": "2"})
    return model


SAMPLES = [with_sparse_tensors, with_functions, with_other_types, with_training_and_devices]
