"""The core as a shared library, for checks that are too many to start a command for each."""

import contextlib
import ctypes
import functools
import os
import subprocess
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

from common import BUILD

ROOT = Path(__file__).resolve().parents[2]
MODEL, TENSOR = 0, 3


class String(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


@functools.cache
def library():
    """Call it once before the workers start, so that only one process builds."""
    path, sources = BUILD / "core.so", [ROOT / "wire.c", ROOT / "onnx.c"]
    newest = max(file.stat().st_mtime for file in [*sources, ROOT / "onnx.h"])
    if not path.exists() or path.stat().st_mtime < newest:
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, "-O1", "-shared", "-fPIC", *sources, "-o", path], check=True)
    core = ctypes.CDLL(str(path))
    core.onnx_message.restype = c_char_p
    for name in ["create", "make_tensor", "store_typed"]:
        getattr(core, f"onnx_{name}").restype = c_void_p
    return core


class RefusedError(Exception):
    pass


class Context:
    def __init__(self):
        self.ctx = c_void_p(library().onnx_create(None))

    def call(self, name, *args):
        if getattr(library(), f"onnx_{name}")(self.ctx, *args):
            raise RefusedError(library().onnx_message(self.ctx).decode())

    def build(self, name, *args):
        part = getattr(library(), f"onnx_{name}")(self.ctx, *args)
        assert part, library().onnx_message(self.ctx)
        return c_void_p(part)

    def decode(self, what, data):
        """The caller keeps `data` alive."""
        part = c_void_p()
        self.call(f"decode_{what}", data, c_size_t(len(data)), byref(part))
        return part

    def encode(self, kind, part):
        out = String()
        self.call("encode", c_int(kind), part, byref(out))
        return ctypes.string_at(out.data, out.size)


@contextlib.contextmanager
def context():
    made = Context()
    try:
        yield made
    finally:
        library().onnx_destroy(made.ctx)
