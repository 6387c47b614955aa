"""onnxc's session from Python, through ctypes.

    with Session("model.onnx") as session:
        (y,) = session.run(["y"], {"x": x})

The shared library is the one named by ONNXC_LIBRARY, beside this file, in the checkout's build
folder (`make shared`), or installed. Failures raise RuntimeError with the library's message.
"""

import contextlib
import ctypes
import ctypes.util
import functools
import os
import threading
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

_TENSOR, _SEQUENCE, _MAP, _NOTHING = range(4)
_MAX_RANK = 12
_NAMES = "f4 u1 i1 u2 i2 i4 i8 O ? f2 f8 u4 u8 c8 c16"  # of ONNX's data types, from 1
_DTYPES = dict(enumerate(map(np.dtype, _NAMES.split()), 1))
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class _Status(ctypes.Structure):
    _fields_ = [("code", c_int32), ("message", ctypes.c_char * 380)]

    def check(self) -> None:
        if self.code:
            raise RuntimeError(self.message.decode(errors="replace"))


class _String(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("size", c_size_t)]


class _Array(ctypes.Structure):
    _fields_ = [
        ("type", c_int32),
        ("rank", c_int32),
        ("dims", c_int64 * _MAX_RANK),
        ("data", c_void_p),
        ("kind", c_uint8),
        ("optional", c_uint8),
        ("of_maps", c_uint8),
        ("key_type", c_int32),
        ("count", c_int64),
        ("items", POINTER(c_void_p)),
        ("sizes", c_void_p),
    ]


class _Feed(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("value", _Array)]


class _Options(ctypes.Structure):
    _fields_ = [("target", c_char_p), ("config", c_int64 * 64)]  # more zeros than a config has


@functools.cache
def _library() -> ctypes.CDLL:
    here = Path(__file__).resolve().parent
    near = [here / "libonnxc.so", here.parent.parent / "build/libonnxc.so"]
    path = os.environ.get("ONNXC_LIBRARY") or next((str(p) for p in near if p.exists()), None)
    path = path or ctypes.util.find_library("onnxc")
    if not path:
        raise RuntimeError("libonnxc is not found: run `make shared`, or set ONNXC_LIBRARY")
    library = ctypes.CDLL(path)
    for name in (
        "create",
        "session_create",
        "session_inputs",
        "session_outputs",
        "default_session",
    ):
        getattr(library, f"onnx_{name}").restype = c_void_p
    library.onnx_message.restype = c_char_p
    return library


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _to_array(value: Any, keep: list[Any], declared: _Array | None = None) -> _Array:
    """A list of arrays is a sequence. `keep` holds what the result points to."""
    if value is None:
        return _Array(kind=_NOTHING, optional=1, rank=-1)
    if isinstance(value, dict):
        key_type, value_type = (declared.key_type, declared.type) if declared else (0, 0)
        keys = np.array(list(value), None if value else _DTYPES.get(key_type))
        items, kind = [keys, np.array(list(value.values()), _DTYPES.get(value_type))], _MAP
    elif isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        items, kind = value, _SEQUENCE
    else:
        return _to_tensor(np.asarray(value), keep)
    keep.append([_to_array(item, keep) for item in items])
    pointers = (c_void_p * len(items))(*map(ctypes.addressof, keep[-1]))
    return _Array(kind=kind, rank=-1, count=len(items), items=pointers)


def _to_tensor(array: Any, keep: list[Any]) -> _Array:
    dtype = np.dtype("O") if array.dtype.kind in "OSU" else array.dtype.newbyteorder("=")
    if dtype not in _CODES or array.ndim > _MAX_RANK:
        raise RuntimeError(f"an array of {array.dtype} and rank {array.ndim} cannot be fed")
    array = np.require(array, dtype, ["C", "A"])
    keep.append(array)
    address = array.ctypes.data
    if dtype.kind == "O":
        texts = [item if isinstance(item, bytes) else _encode(str(item)) for item in array.flat]
        slices = (_String * len(texts))(
            *(_String(ctypes.cast(c_char_p(text), c_void_p), len(text)) for text in texts)
        )
        keep += [texts, slices]
        address = ctypes.addressof(slices)
    return _Array(_CODES[dtype], array.ndim, array.shape, address)


def _from_array(address: int) -> Any:
    array = _Array.from_address(address)
    if array.kind == _NOTHING:
        return None
    if array.kind != _TENSOR:
        items = [_from_array(array.items[i]) for i in range(array.count)]
        return dict(zip(*(i.tolist() for i in items), strict=True)) if array.kind == _MAP else items
    if array.type not in _DTYPES:
        raise RuntimeError(f"NumPy has no type for ONNX's data type {array.type}")
    result = np.empty(array.dims[: array.rank], _DTYPES[array.type])
    if result.dtype.kind != "O":
        ctypes.memmove(result.ctypes.data, array.data, result.nbytes)
        return result
    for i, text in enumerate((_String * result.size).from_address(array.data)):
        result.flat[i] = ctypes.string_at(text.data, text.size).decode(errors="surrogateescape")
    return result


_sessions: dict[int, "Session"] = {}  # those that are a default on some thread


def default_session() -> "Session | None":
    """The session of this thread's innermost `with` block, unless it is closed."""
    return _sessions.get(_library().onnx_default_session())


class Session:
    """A model ready to run. A `with` block makes it the default, and closes it at the end."""

    def __init__(
        self, path: str | os.PathLike[str], target: str = "cpu", trust_links: bool = False
    ) -> None:
        self._lock = threading.Lock()
        self._handle = self._context = c_void_p()
        self._entered: list[c_void_p] = []
        library, model, status = _library(), c_void_p(), _Status()
        self._context = c_void_p(library.onnx_create(None))
        opening = (c_int32 * 16)(0, trust_links)  # with more zeros than the options have
        if library.onnx_open_model(self._context, os.fsencode(path), opening, byref(model)):
            raise RuntimeError(library.onnx_message(self._context).decode(errors="replace"))
        options = _Options(target.encode())
        self._handle = c_void_p(library.onnx_session_create(model, byref(options), byref(status)))
        status.check()
        self._declared = dict(self._ports(library.onnx_session_inputs))
        self.inputs = list(self._declared)
        self.outputs = [name for name, _ in self._ports(library.onnx_session_outputs)]

    def _ports(self, listing: Any) -> list[tuple[str, _Array]]:
        count = c_size_t()
        ports = ctypes.cast(listing(self._handle, byref(count)), POINTER(_Feed))
        return [
            (port.name.decode(errors="surrogateescape"), _Array.from_buffer_copy(port.value))
            for port in ports[: count.value]
        ]

    def run(
        self, fetches: str | Sequence[str] | None = None, feeds: Mapping[str, Any] | None = None
    ) -> Any:
        """The value of one name, or a list for several; by default, of all the outputs."""
        names = (
            self.outputs if fetches is None else [fetches] if isinstance(fetches, str) else fetches
        )
        keep: list[Any] = []
        given = [
            _Feed(_encode(n), _to_array(v, keep, self._declared.get(n)))
            for n, v in (feeds or {}).items()
        ]
        wanted = (c_char_p * len(names))(*map(_encode, names))
        results, status = (c_void_p * len(names))(), _Status()
        with self._lock:
            if not self._handle:
                raise RuntimeError("the session is closed")
            _library().onnx_session_run(
                self._handle,
                (_Feed * len(given))(*given),
                c_size_t(len(given)),
                wanted,
                c_size_t(len(names)),
                results,
                byref(status),
            )
            status.check()
            values = [_from_array(result or 0) for result in results]
        return values[0] if isinstance(fetches, str) else values

    def close(self) -> None:
        with self._lock:
            _sessions.pop(self._handle.value or 0, None)
            if self._context:
                _library().onnx_session_close(self._handle)
                _library().onnx_destroy(self._context)
            self._handle = self._context = c_void_p()

    def __enter__(self) -> "Session":
        status = _Status()
        if not self._handle.value:
            raise RuntimeError("the session is closed")
        _library().onnx_push_session(self._handle, byref(status))
        status.check()
        self._entered.append(self._handle)
        _sessions[self._handle.value] = self
        return self

    def __exit__(self, *_: object) -> None:
        status = _Status()
        _library().onnx_pop_session(self._entered[-1], byref(status))
        status.check()
        self._entered.pop()
        if not self._entered:
            self.close()

    def __del__(self) -> None:
        with contextlib.suppress(TypeError):  # the interpreter may be shutting down
            self.close()
