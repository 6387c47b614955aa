"""Random graphs give the same results in onnxruntime before and after. GRAPHS=N sets how many."""

import os
import subprocess

import onnx
from common import BUILD, assert_same, is_valid, nodes_in, onnxc, oracle
from random_graphs import generate

OPT_IN = "fuse_qkv,replace_einsum_with_matmul,set_unique_name_for_nodes,rename_input_output"


def options_for(seed, feeds):
    options = ["--add", OPT_IN] if seed % 5 < 2 else []
    if seed % 7 == 0 and not options:
        for name in ("x2", "x4"):
            options += ["--input-shape", f"{name}={','.join(map(str, feeds[name].shape))}"]
    return options


def keeps_results(seed):
    model, feeds = generate(seed)
    try:
        if seed % 3 == 0:
            model = onnx.shape_inference.infer_shapes(model)
        expected = oracle(model).run(None, feeds)
    except Exception:
        return None
    onnx.save(model, "in.onnx")
    report = ""
    if seed % 4 == 1:
        subprocess.run([BUILD / "optimize_core", "in.onnx", "out.onnx"], check=True)
    else:
        options = options_for(seed, feeds)
        report = onnxc("optimize", "in.onnx", "out.onnx", *options).stdout.decode()
        again = onnxc("optimize", "out.onnx", "again.onnx", *options).stdout.decode()
        assert "No pass applies" in again, f"a second run changes more: {again.split()[2]}"
    after = onnx.load("out.onnx")
    for full in (False, True):
        if is_valid(model, full):
            onnx.checker.check_model(after, full_check=full)
    if "rename_input_output" in report:
        pairs = zip(model.graph.input, after.graph.input, strict=False)
        names = {old.name: new.name for old, new in pairs}
        feeds = {names[name]: value for name, value in feeds.items()}
    assert_same(oracle(after).run(None, feeds), expected, (1e-4, 1e-4, 1e-4))
    return len(nodes_in(model)), len(nodes_in(after)), set(report.split())


def checks(_cases):
    first = int(os.environ.get("FIRST_GRAPH", 0))
    for seed in range(first, first + int(os.environ.get("GRAPHS", 600))):
        yield f"seed {seed}.", keeps_results, (seed,)


def summary(values):
    ran = [value for value in values.values() if value]
    before, after, words = zip(*ran, strict=True)
    passes = {line.split()[0] for line in onnxc("passes").stdout.decode().splitlines()}
    idle = passes.difference(*words)
    print(f"random: onnxruntime runs {len(ran)} of {len(values)}", end="; ")
    print(f"{sum(before)} nodes became {sum(after)}; never applied: {', '.join(sorted(idle))}")
    assert len(ran) > 0.9 * len(values) and sum(after) < 0.8 * sum(before)
    assert len(idle) < 0.2 * len(passes)
