"""Random graphs give the same results in onnxruntime before and after. GRAPHS=N sets how many."""

import os
import subprocess

import onnx
from common import BUILD, assert_same, is_valid, nodes_in, onnxc, oracle
from random_graphs import generate


def keeps_results(seed):
    model, feeds = generate(seed)
    try:
        if seed % 3 == 0:
            model = onnx.shape_inference.infer_shapes(model)
        expected = oracle(model).run(None, feeds)
    except Exception:
        return None
    onnx.save(model, "in.onnx")
    if seed % 2:
        subprocess.run([BUILD / "optimize_core", "in.onnx", "out.onnx"], check=True)
    else:
        onnxc("optimize", "in.onnx", "out.onnx")
        again = onnxc("optimize", "out.onnx", "again.onnx").stdout.decode()
        assert "No pass applies" in again, f"a second run changes more: {again.split()[2]}"
    after = onnx.load("out.onnx")
    for full in (False, True):
        if is_valid(model, full):
            onnx.checker.check_model(after, full_check=full)
    assert_same(oracle(after).run(None, feeds), expected, (1e-4, 1e-4, 1e-4))
    return len(nodes_in(model)), len(nodes_in(after))


def checks(_cases):
    first = int(os.environ.get("FIRST_GRAPH", 0))
    for seed in range(first, first + int(os.environ.get("GRAPHS", 600))):
        yield f"seed {seed}.", keeps_results, (seed,)


def summary(values):
    ran = [counts for counts in values.values() if counts]
    before, after = map(sum, zip(*ran, strict=True))
    print(f"random: onnxruntime runs {len(ran)} of {len(values)}; {before} nodes became {after}")
    assert len(ran) > 0.9 * len(values) and after < 0.8 * before
