"""The optimizer's time as graphs grow, and beside onnxruntime's basic level."""

import numpy as np
import onnxruntime
from common import onnxc
from onnx import helper, numpy_helper
from workloads import OUTPUT, cached, float_info, heading, least_ms, measure, model_of, row


def chain(count):
    """Three in five nodes can go."""
    kinds = [
        ("Relu", {}),
        ("Identity", {}),
        ("Transpose", {"perm": [1, 0]}),
        ("Transpose", {"perm": [1, 0]}),
        ("Sigmoid", {}),
    ]
    nodes = [
        helper.make_node(kinds[i % 5][0], [f"v{i}"], [f"v{i + 1}"], **kinds[i % 5][1])
        for i in range(count)
    ]
    return model_of(nodes, [float_info("v0", [4, 8])], [float_info(f"v{count}", [4, 8])])


def fan_out(count):
    nodes = [
        helper.make_node("LeakyRelu", ["x"], [f"v{i}"], alpha=float(i // 2)) for i in range(count)
    ]
    nodes.append(helper.make_node("Sum", [f"v{i}" for i in range(count)], ["y"]))
    return model_of(nodes, [float_info("x", [4])], [float_info("y", [4])])


def initializers(count):
    weights = [
        numpy_helper.from_array(np.full(4, 2 + i // 2, np.float32), f"w{i}") for i in range(count)
    ]
    nodes = [helper.make_node("Max", [f"v{i}", f"w{i}"], [f"v{i + 1}"]) for i in range(count)]
    return model_of(
        nodes, [float_info("v0", [4])], [float_info(f"v{count}", [4])], initializer=weights
    )


def path_of(make, count):
    return cached(f"{make.__name__}{count}", lambda: make(count))


def command_ms(path):
    return least_ms(lambda: onnxc("optimize", path, OUTPUT))


def main(_folders):
    heading("Graph", "Work", "10,000 nodes, ms", "100,000", "1,000,000", "Steps")
    for make in (chain, fan_out, initializers):
        paths = [path_of(make, 10**power) for power in (4, 5, 6)]
        for work, clock in [
            ("`onnx_optimize`", lambda path: measure(path, "optimize")["optimize"]),
            ("`onnxc optimize`", command_ms),
        ]:
            a, b, c = map(clock, paths)
            row(make.__name__, work, a, b, c, f"{b / a:.1f}, {c / b:.1f}")
    path = path_of(chain, 100_000)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(OUTPUT)
    ours, peer = command_ms(path), least_ms(lambda: onnxruntime.InferenceSession(path, options))
    print(
        f"\nThe chain of 100,000: {ours:.0f} ms, onnxruntime {peer:,.0f} ms,",
        f"{peer / ours:.0f} times as long.",
    )
