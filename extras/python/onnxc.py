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
_MESSAGE_SIZE = 380
# NumPy's type for each of ONNX's data types that has one.
_DTYPES: dict[int, np.dtype[Any]] = {
    1: np.dtype("float32"),
    2: np.dtype("uint8"),
    3: np.dtype("int8"),
    4: np.dtype("uint16"),
    5: np.dtype("int16"),
    6: np.dtype("int32"),
    7: np.dtype("int64"),
    8: np.dtype("object"),
    9: np.dtype("bool"),
    10: np.dtype("float16"),
    11: np.dtype("float64"),
    12: np.dtype("uint32"),
    13: np.dtype("uint64"),
    14: np.dtype("complex64"),
    15: np.dtype("complex128"),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class _Status(ctypes.Structure):
    _fields_ = [("code", c_int32), ("message", ctypes.c_char * _MESSAGE_SIZE)]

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


# The library's option structs grow at the end, and zero is the default of every option. So these
# two end with more zeros than the structs have fields.
class _SessionOptions(ctypes.Structure):
    _fields_ = [("target", c_char_p), ("config", c_int64 * 64)]


class _OpenOptions(ctypes.Structure):
    _fields_ = [("skip_external", c_int32), ("trust_links", c_int32), ("rest", c_int32 * 14)]


def _find_library() -> str:
    named = os.environ.get("ONNXC_LIBRARY")
    if named:
        return named
    here = Path(__file__).resolve().parent
    for path in (here / "libonnxc.so", here.parent.parent / "build/libonnxc.so"):
        if path.exists():
            return str(path)
    installed = ctypes.util.find_library("onnxc")
    if not installed:
        raise RuntimeError("libonnxc is not found: run `make shared`, or set ONNXC_LIBRARY")
    return installed


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(_find_library())
    library.onnx_create.restype = c_void_p
    library.onnx_message.restype = c_char_p
    library.onnx_session_create.restype = c_void_p
    library.onnx_session_inputs.restype = c_void_p
    library.onnx_session_outputs.restype = c_void_p
    library.onnx_default_session.restype = c_void_p
    return library


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _to_array(value: Any, keep_alive: list[Any], declared: _Array | None = None) -> _Array:
    """A dict is a map, and a list of arrays is a sequence.

    The objects that the result points to are added to `keep_alive`.
    """
    if value is None:
        return _Array(kind=_NOTHING, optional=1, rank=-1)
    if isinstance(value, dict):
        return _to_container(_MAP, _keys_and_values(value, declared), keep_alive)
    if isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        return _to_container(_SEQUENCE, value, keep_alive)
    return _to_tensor(np.asarray(value), keep_alive)


def _keys_and_values(mapping: dict[Any, Any], declared: _Array | None) -> list[Any]:
    """The values get the declared type. The keys get theirs only if there are none to tell it."""
    key_dtype = None
    value_dtype = None
    if declared:
        value_dtype = _DTYPES.get(declared.type)
        if not mapping:
            key_dtype = _DTYPES.get(declared.key_type)
    return [np.array(list(mapping), key_dtype), np.array(list(mapping.values()), value_dtype)]


def _to_container(kind: int, items: list[Any], keep_alive: list[Any]) -> _Array:
    arrays = [_to_array(item, keep_alive) for item in items]
    keep_alive.append(arrays)
    pointers = (c_void_p * len(arrays))(*map(ctypes.addressof, arrays))
    return _Array(kind=kind, rank=-1, count=len(arrays), items=pointers)


def _to_tensor(array: Any, keep_alive: list[Any]) -> _Array:
    is_text = array.dtype.kind in "OSU"
    dtype = np.dtype("object") if is_text else array.dtype.newbyteorder("=")
    if dtype not in _CODES or array.ndim > _MAX_RANK:
        raise RuntimeError(f"an array of {array.dtype} and rank {array.ndim} cannot be fed")
    array = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])
    keep_alive.append(array)
    address = _to_strings(array, keep_alive) if is_text else array.ctypes.data
    return _Array(_CODES[dtype], array.ndim, array.shape, address)


def _to_strings(array: Any, keep_alive: list[Any]) -> int:
    """Returns the address of an onnx_string for each element."""
    strings = (_String * array.size)()
    keep_alive.append(strings)
    for i, item in enumerate(array.flat):
        text = item if isinstance(item, bytes) else _encode(str(item))
        keep_alive.append(text)
        strings[i] = _String(ctypes.cast(c_char_p(text), c_void_p), len(text))
    return ctypes.addressof(strings)


def _from_array(address: int) -> Any:
    """Copies a result, which the session may overwrite in a later run."""
    array = _Array.from_address(address)
    if array.kind == _NOTHING:
        return None
    if array.kind == _TENSOR:
        return _from_tensor(array)
    items = [_from_array(array.items[i]) for i in range(array.count)]
    if array.kind == _SEQUENCE:
        return items
    keys, values = items
    return dict(zip(keys.tolist(), values.tolist(), strict=True))


def _from_tensor(array: _Array) -> Any:
    if array.type not in _DTYPES:
        raise RuntimeError(f"NumPy has no type for ONNX's data type {array.type}")
    result = np.empty(array.dims[: array.rank], _DTYPES[array.type])
    if result.dtype.kind != "O":
        ctypes.memmove(result.ctypes.data, array.data, result.nbytes)
        return result
    strings = (_String * result.size).from_address(array.data)
    for i, string in enumerate(strings):
        result.flat[i] = _decode(ctypes.string_at(string.data, string.size))
    return result


# The sessions that are a default on some thread, by their address.
_sessions: dict[int, "Session"] = {}


def default_session() -> "Session | None":
    """The session of this thread's innermost `with` block, unless it is closed."""
    return _sessions.get(_library().onnx_default_session())


class Session:
    """A model ready to run. A `with` block makes it the default, and closes it at the end."""

    def __init__(
        self, path: str | os.PathLike[str], target: str = "cpu", trust_links: bool = False
    ) -> None:
        self._lock = threading.Lock()
        self._handle = c_void_p()
        self._context = c_void_p()
        self._entered: list[c_void_p] = []
        library = _library()
        self._context = c_void_p(library.onnx_create(None))

        model = c_void_p()
        open_options = _OpenOptions(trust_links=trust_links)
        error = library.onnx_open_model(
            self._context, os.fsencode(path), byref(open_options), byref(model)
        )
        if error:
            raise RuntimeError(library.onnx_message(self._context).decode(errors="replace"))

        options = _SessionOptions(target.encode())
        status = _Status()
        self._handle = c_void_p(library.onnx_session_create(model, byref(options), byref(status)))
        status.check()
        self._declared = dict(self._ports(library.onnx_session_inputs))
        self.inputs = list(self._declared)
        self.outputs = [name for name, _ in self._ports(library.onnx_session_outputs)]

    def _ports(self, listing: Any) -> list[tuple[str, _Array]]:
        count = c_size_t()
        ports = ctypes.cast(listing(self._handle, byref(count)), POINTER(_Feed))
        return [
            (_decode(port.name), _Array.from_buffer_copy(port.value))
            for port in ports[: count.value]
        ]

    def run(
        self, fetches: str | Sequence[str] | None = None, feeds: Mapping[str, Any] | None = None
    ) -> Any:
        """The value of one name, or a list for several; by default, of all the outputs."""
        if isinstance(fetches, str):
            return self.run([fetches], feeds)[0]
        names = self.outputs if fetches is None else fetches
        keep_alive: list[Any] = []
        given = [
            _Feed(_encode(name), _to_array(value, keep_alive, self._declared.get(name)))
            for name, value in (feeds or {}).items()
        ]
        wanted = (c_char_p * len(names))(*map(_encode, names))
        results = (c_void_p * len(names))()
        status = _Status()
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
            return [_from_array(result or 0) for result in results]

    def close(self) -> None:
        with self._lock:
            _sessions.pop(self._handle.value or 0, None)
            if self._context:
                _library().onnx_session_close(self._handle)
                _library().onnx_destroy(self._context)
            self._handle = c_void_p()
            self._context = c_void_p()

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
        # While the interpreter shuts down, the module's functions may already be None.
        with contextlib.suppress(TypeError):
            self.close()
