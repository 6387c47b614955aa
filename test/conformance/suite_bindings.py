"""What users hand to a session: NumPy's files on the command line, and arrays from Python."""

import os
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
from common import BUILD, onnxc
from onnx import helper

os.environ["ONNXC_LIBRARY"] = str(BUILD / "libonnxc.so")
sys.path.append(str(Path(__file__).parents[2] / "extras/python"))


def save_model(op_type, dtype, shape, output="y"):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    infos = [[helper.make_tensor_value_info(name, code, shape)] for name in ("x", output)]
    graph = helper.make_graph([helper.make_node(op_type, ["x"], [output])], "g", *infos)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "m.onnx")


def npy_comes_back(dtype, shape):
    array = (np.arange(np.prod(shape, dtype=int)) * 37 % 101).reshape(shape).astype(dtype)
    text = array.dtype.kind in "US"
    save_model("Identity", "O" if text else dtype, shape, "../a b")
    for order, byte_order, version in [("C", "<", 1), ("F", ">", 2), ("F", "<", 3)]:
        with open("x.npy", "wb") as file:
            stored = np.array(array, array.dtype.newbyteorder(byte_order), order=order)
            np.lib.format.write_array(file, stored, (version, 0))
        onnxc("run", "m.onnx", "--input", "x=x.npy", "--output-dir", "new/out")
        back = np.load("new/out/_._a_b.npy")
        np.testing.assert_array_equal(back.astype(dtype) if text else back, array, strict=True)


def doubles_are_converted_with_a_notice():
    save_model("Neg", "f4", [2])
    np.save("x.npy", np.array([1.5, 2]))
    done = onnxc("run", "m.onnx", "--input", "x.npy")
    assert done.stdout == b"y: float[2] = -1.5, -2\n" and "float64" in done.stderr
    assert "random" in onnxc("run", "m.onnx").stderr
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    assert (
        "x.npy: it is truncated" in onnxc("run", "m.onnx", "--input", "x.npy", check=False).stderr
    )


def python_runs():
    from onnxc import Session, default_session

    save_model("Neg", "f4", ["n", 2])
    x = np.arange(12, dtype=">f4").reshape(3, 4)[:, ::2]
    with Session("m.onnx") as outer:
        with Session("m.onnx") as inner:
            assert default_session() is inner
        seen = []
        thread = threading.Thread(target=lambda: seen.append(default_session()))
        thread.start()
        thread.join()
        assert default_session() is outer and seen == [None]
        assert (outer.inputs, outer.outputs) == (["x"], ["y"])
        np.testing.assert_array_equal(outer.run(["y"], {"x": x})[0], -x)
        with np.testing.assert_raises_regex(RuntimeError, r"'x' must be float\[\?,2\]"):
            outer.run("y", {"x": x.T})
    assert default_session() is None
    np.testing.assert_raises_regex(RuntimeError, "closed", outer.run)
    np.testing.assert_raises_regex(RuntimeError, "No such file", Session, "none.onnx")
    save_model("Identity", "O", [2])
    assert Session("m.onnx").run("y", {"x": np.array(["é", ""])}).tolist() == ["é", ""]


def python_feeds_maps_as_declared():
    from onnxc import Session

    values = helper.make_tensor_type_proto(onnx.TensorProto.INT64, [])
    x = helper.make_value_info("x", helper.make_map_type_proto(onnx.TensorProto.STRING, values))
    node = helper.make_node(
        "DictVectorizer", ["x"], ["y"], domain="ai.onnx.ml", string_vocabulary=["a"]
    )
    graph = helper.make_graph([node], "g", [x], [helper.make_empty_tensor_value_info("y")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 1)]), "m")
    assert Session("m").run("y", {"x": {"a": 2**24 + 1}}).tolist() == [[2**24 + 1]]
    assert Session("m").run("y", {"x": {}}).tolist() == [[0]]


def checks(_cases):
    yield "python maps", python_feeds_maps_as_declared, ()
    for dtype in ["f2", "f4", "f8", "i1", "u2", "i4", "i8", "u8", "?", "c8", "U3", "S3"]:
        for shape in [(), (5,), (2, 3, 4), (0, 2)]:
            yield f"npy {dtype} {shape}", npy_comes_back, (dtype, shape)
    yield "doubles", doubles_are_converted_with_a_notice, ()
    yield "python", python_runs, ()
