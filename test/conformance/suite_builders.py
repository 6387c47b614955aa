"""Tensors of every data type are made and read as by numpy_helper and ml_dtypes."""

from ctypes import c_char_p, c_int64, c_size_t, c_void_p

import numpy as np
import onnx
from core import TENSOR, context, library
from onnx import TensorProto, helper, numpy_helper


def address(array):
    return c_void_p(array.ctypes.data)


def make(core, data_type, count, values_type, values, given):
    shape = (c_int64 * 1)(count)
    arguments = (b"t", data_type, shape, c_size_t(1), values_type, values, c_size_t(given))
    return core.build("make_tensor", *arguments)


def read(tensor, values_type):
    data = tensor.SerializeToString()
    out = np.zeros(tensor.dims, helper.tensor_dtype_to_np_dtype(values_type))
    with context() as core:
        part = core.decode("tensor", data)
        core.call("read_tensor", part, values_type, address(out), c_size_t(out.size))
    return out


def patterns(data_type):
    """Every value of a narrow type and random ones of a wide type, in an odd number."""
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    bits = 1 if data_type == TensorProto.BOOL else library().onnx_data_type_bits(data_type)
    if bits > 16:
        return np.frombuffer(np.random.default_rng(1).bytes(1001 * dtype.itemsize), dtype)
    return (np.arange(2**bits + 1) % 2**bits).astype(f"u{dtype.itemsize}").view(dtype)


def comes_back(data_type):
    values = patterns(data_type)
    wide = TensorProto.COMPLEX128 if values.dtype.kind == "c" else TensorProto.DOUBLE
    raw = numpy_helper.from_array(values, "t")
    with context() as core:
        data = np.frombuffer(raw.raw_data, np.uint8)
        part = make(core, data_type, values.size, data_type, address(data), values.size)
        made = core.encode(TENSOR, part)
        typed = TensorProto.FromString(core.encode(TENSOR, core.build("store_typed", part)))
    assert made == raw.SerializeToString()
    assert not typed.HasField("raw_data")
    with np.errstate(invalid="ignore"):
        expected = values.astype(helper.tensor_dtype_to_np_dtype(wide))
        np.testing.assert_array_equal(numpy_helper.to_array(typed).astype(expected.dtype), expected)
    np.testing.assert_array_equal(read(raw, wide), expected)
    np.testing.assert_array_equal(read(typed, wide), expected)
    if values.dtype.kind in "iub":
        np.testing.assert_array_equal(read(typed, TensorProto.INT64), values.astype(np.int64))
        np.testing.assert_array_equal(read(raw, TensorProto.FLOAT), values.astype(np.float32))
    few = values[np.isfinite(expected)][-77:]
    theirs = helper.make_tensor("t", data_type, few.shape, few)
    np.testing.assert_array_equal(
        read(theirs, wide), numpy_helper.to_array(theirs).astype(expected.dtype)
    )


def rounds(data_type):
    """At, between and just beside all values of a narrow float, and far outside."""
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    with np.errstate(invalid="ignore", over="ignore"):
        exact = np.unique(patterns(data_type).astype(np.float64))
        points = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2]).astype(np.float32)
        far = np.float32([np.inf, -np.inf, 3e38, -3e38, 1e-44, -1e-44, -0.0])
        beside = [np.nextafter(points, np.float32(to)) for to in (np.inf, -np.inf)]
        values = np.concatenate([points, far, *beside])
        if data_type == TensorProto.FLOAT8E8M0:
            values = values[np.isfinite(values) & (values >= 2.0**-126)]
            expected = numpy_helper.to_float8e8m0(values)
        elif data_type == TensorProto.FLOAT4E2M1:
            values = values[~np.isnan(values)]
            expected = values.astype(dtype)
        elif dtype.itemsize == 1:
            expected = numpy_helper.saturate_cast(values, dtype)
        else:
            expected = values.astype(dtype)
        with context() as core:
            count = values.size
            part = make(core, data_type, count, TensorProto.FLOAT, address(values), count)
            got = numpy_helper.to_array(TensorProto.FromString(core.encode(TENSOR, part)))
        got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[expected == 0].all()


def strings_match():
    words = [b"", "née".encode(), b"\xff"]
    with context() as core:
        part = make(core, TensorProto.STRING, 3, TensorProto.STRING, (c_char_p * 3)(*words), 3)
        made = core.encode(TENSOR, part)
    assert made == helper.make_tensor("t", TensorProto.STRING, [3], words).SerializeToString()


def checks(_cases):
    library()
    yield "STRING", strings_match, ()
    for name, data_type in onnx.TensorProto.DataType.items():
        if name not in ("UNDEFINED", "STRING"):
            yield name, comes_back, (data_type,)
        if "FLOAT" in name and name != "FLOAT":
            yield f"{name} rounding", rounds, (data_type,)
