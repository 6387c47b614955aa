"""Every model comes back from `convert`, and `print` reads back; the examples write their files."""

import subprocess
from pathlib import Path

import onnx
from common import BUILD, onnxc
from google.protobuf import text_format


def comes_back(path):
    onnxc("convert", path, "out.onnx")
    original, out = path.read_bytes(), Path("out.onnx").read_bytes()
    model = onnx.ModelProto.FromString(original)
    if model.SerializeToString() == original:
        assert out == original, "a canonical file changed"
    assert onnx.load("out.onnx") == onnx.load(path)
    if len(original) < 200_000:
        model.DiscardUnknownFields()
        assert onnxc("print", path).stdout.decode() == str(model)
        parsed = text_format.Parse(str(model), onnx.ModelProto())
        assert str(parsed) == str(model)


def example_writes(name, expected):
    subprocess.run([BUILD / "examples" / name], check=True, capture_output=True)
    assert Path(expected.name).read_bytes() == expected.read_bytes()
    assert onnxc("print", expected.name).stdout == expected.with_suffix(".txt").read_bytes()


def checks(cases):
    for case in cases:
        yield case.name, comes_back, (case.path,)
        if case.group == "examples":
            yield f"{case.name} written", example_writes, (case.path.stem.split("_")[0], case.path)
