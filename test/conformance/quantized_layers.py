"""Models of independent quantized layers, in QDQ or operator form, for suite_quantized_layers."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from common import oracle
from onnx import helper, numpy_helper

OPSET = 19
# A float output is dequantized with this scale, so that a tolerance of 1 is one step of any output.
FLOAT_STEP = np.float32(0.75)


@dataclass
class Quantized:
    values: np.ndarray
    scale: np.ndarray
    zero_point: np.ndarray
    is_constant: bool = False
    axis: int | None = None

    def real(self):
        along = [-1 if i == self.axis else 1 for i in range(self.values.ndim)]
        steps = self.values.astype(np.float32) - self.zero_point.reshape(along)
        return (steps * self.scale.reshape(along)).astype(np.float32)


@dataclass
class Layer:
    op_type: str
    inputs: list  # Quantized operands, arrays for other constants, and None for what is left out
    attributes: dict = field(default_factory=dict)
    operator: str = ""  # its name in operator form, if it has one
    operator_attributes: dict | None = None  # if they differ
    clamp: tuple | None = None  # the bounds of a Clip behind it, in QDQ form
    keeps_scale: bool = False


class Builder:
    def __init__(self, rng, float_ends=False):
        self.rng = rng
        self.float_ends = float_ends
        self.graph = onnx.GraphProto(name="layers")
        self.feeds = {}

    def constant(self, value):
        if value is None:
            return ""
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def node(self, op_type, inputs, domain="", **attributes):
        name = f"{op_type}_{len(self.graph.node)}"
        self.graph.node.append(
            helper.make_node(op_type, inputs, [name], name, domain=domain, **attributes)
        )
        return name

    def feed(self, value):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = np.ascontiguousarray(value)
        elem_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, elem_type, value.shape))
        return name

    def triple(self, x):
        """The names of an operand's integers, scale and zero point. Half of the images come in with
        their channels last, as tf2onnx writes them."""
        parameters = [self.constant(x.scale), self.constant(x.zero_point)]
        if x.is_constant:
            return [self.constant(x.values), *parameters]
        value = x.real() if self.float_ends else x.values
        if value.ndim > 2 and self.rng.integers(2):
            perm = [0, value.ndim - 1, *range(1, value.ndim - 1)]
            name = self.node("Transpose", [self.feed(np.moveaxis(value, 1, -1))], perm=perm)
        else:
            name = self.feed(value)
        if self.float_ends:
            name = self.node("QuantizeLinear", [name, *parameters])
        return [name, *parameters]

    def real_input(self, x):
        if not isinstance(x, Quantized):
            return self.constant(x)
        axis = {} if x.axis is None else {"axis": x.axis}
        return self.node("DequantizeLinear", self.triple(x), **axis)

    def real_result(self, layer):
        inputs = [self.real_input(x) for x in layer.inputs]
        result = self.node(layer.op_type, inputs, **layer.attributes)
        if layer.clamp:
            bounds = [self.constant(np.float32(bound)) for bound in layer.clamp]
            result = self.node("Clip", [result, *bounds])
        return result

    def operator(self, layer, output):
        operands = [x for x in layer.inputs if isinstance(x, Quantized)]
        bias = [self.constant(x.values) for x in operands if x.values.dtype == np.int32]
        inputs = [n for x in operands if x.values.dtype != np.int32 for n in self.triple(x)]
        if layer.op_type == "Concat":
            inputs = [*output, *inputs]
        elif layer.op_type == "Gemm":
            inputs = [*inputs, *(bias or [""]), *output]
        else:
            inputs = [*inputs, *output, *bias]
        domain = "" if layer.op_type in ("Conv", "MatMul") else "com.microsoft"
        return self.node(
            layer.operator, inputs, domain, **layer.operator_attributes or layer.attributes
        )

    def calibrate(self, layer):
        """A scale and a zero point for the layer's result, at which a few values saturate."""
        x = next(x for x in layer.inputs if isinstance(x, Quantized))
        if layer.keeps_scale:
            return x.scale, x.zero_point
        limits = np.iinfo(x.values.dtype)
        if layer.op_type == "Softmax":
            return np.float32(1 / 256), np.array(limits.min, limits.dtype)
        trial = Builder(self.rng)
        trial.graph.output.add(name=trial.real_result(layer))
        (real,) = oracle(trial.model()).run(None, trial.feeds)
        low, high = min(real.min(), 0), max(real.max(), x.scale * 16)
        scale = np.float32((high - low) / 255 * self.rng.uniform(0.8, 1.2))
        zero_point = np.clip(np.rint(limits.min - low / scale), limits.min, limits.max)
        return scale, np.array(zero_point, limits.dtype)

    def add(self, layer, as_operator):
        if layer.op_type in ("ArgMax", "ArgMin"):
            self.graph.output.add(name=self.real_result(layer))
            return
        if as_operator and layer.operator:
            layer.clamp = None
        output = [self.constant(value) for value in self.calibrate(layer)]
        if as_operator and layer.operator:
            result = self.operator(layer, output)
        else:
            result = self.node("QuantizeLinear", [self.real_result(layer), *output])
        if self.float_ends:
            result = self.node("DequantizeLinear", [result, self.constant(FLOAT_STEP), output[1]])
        self.graph.output.add(name=result)

    def model(self):
        imports = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph, opset_imports=imports, ir_version=9)


class Maker:
    """Each method that KINDS lists gives a random layer of one kind."""

    def __init__(self, rng, dtype):
        self.rng = rng
        self.dtype = dtype

    def number(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def numbers(self, least, most, count):
        return [self.number(least, most) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def activation(self, shape, is_constant=False):
        limits = np.iinfo(self.dtype)
        values = self.rng.integers(limits.min, limits.max + 1, shape).astype(self.dtype)
        zero_point = self.pick(limits.min, self.number(limits.min, limits.max))
        scale = np.float32(self.rng.uniform(0.01, 0.06))
        return Quantized(values, scale, np.array(zero_point, self.dtype), is_constant)

    def image(self, channels=None, rank=None, least=1):
        channels = channels or self.pick(1, 3, 4, 8, 13)
        sizes = self.numbers(least, least + 6, rank or self.pick(1, 2, 2))
        return self.activation([self.pick(1, 1, 2), channels, *sizes])

    def weights(self, shape, axis):
        """Signed ones have 7 bits, since onnxruntime's sums saturate on some processors."""
        if self.dtype == np.uint8 and self.number(0, 1):
            weights = self.activation(shape, is_constant=True)
            weights.scale /= 16
            return weights
        values = self.rng.integers(-64, 64, shape).astype(np.int8)
        axis = self.pick(None, axis % len(shape))
        count = () if axis is None else shape[axis]
        scale = np.asarray(self.rng.uniform(0.001, 0.004, count), np.float32)
        return Quantized(values, scale, np.zeros(count, np.int8), True, axis)

    def bias(self, x, weights, count):
        if not self.number(0, 3):
            return []
        values = self.rng.integers(-5000, 5000, count).astype(np.int32)
        scale = np.asarray(x.scale * weights.scale)
        axis = None if weights.axis is None else 0
        return [Quantized(values, scale, np.zeros(scale.shape, np.int32), True, axis)]

    def clamp(self):
        return self.pick(None, None, (0, np.inf), (0, 6), (-1, 1))

    def convolution(self, groups, channels, filters, largest_kernel):
        rank = self.pick(1, 2, 2)
        kernel = self.numbers(1, largest_kernel, rank)
        dilations = [self.pick(1, 1, 2) for _ in kernel]
        extent = max((k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True))
        x = self.image(groups * channels, rank, extent)
        weights = self.weights([groups * filters, channels, *kernel], 0)
        attributes = {
            "group": groups,
            "dilations": dilations,
            "strides": [self.pick(1, 1, 2, 3) for _ in kernel],
            "pads": self.numbers(0, min(2, largest_kernel - 1), 2 * rank),
        }
        inputs = [x, weights, *self.bias(x, weights, groups * filters)]
        return Layer("Conv", inputs, attributes, "QLinearConv", clamp=self.clamp())

    def conv(self):
        return self.convolution(self.pick(1, 1, 2, 3), self.number(1, 9), self.number(1, 9), 4)

    def pointwise(self):
        return self.convolution(1, self.pick(3, 8, 16, 21), self.pick(1, 5, 8, 16), 1)

    def depthwise(self):
        return self.convolution(
            self.pick(2, 4, 7, 8, 16), 1, self.pick(1, 1, 2, 3), self.pick(3, 5)
        )

    def gemm(self):
        depth, width, transposed = self.number(1, 70), self.number(1, 19), self.number(0, 1)
        x = self.activation([self.number(1, 3), depth])
        weights = self.weights([width, depth] if transposed else [depth, width], 1 - transposed)
        inputs = [x, weights, *self.bias(x, weights, width)]
        return Layer("Gemm", inputs, {"transB": transposed}, "QGemm", clamp=self.clamp())

    def matmul(self):
        x = self.activation([*self.numbers(1, 3, self.number(1, 2)), self.number(1, 40)])
        weights = self.weights([x.values.shape[-1], self.number(1, 19)], 1)
        return Layer("MatMul", [x, weights], {}, "QLinearMatMul", clamp=self.clamp())

    def arithmetic(self, op_type, operator):
        x = self.image()
        shape = x.values.shape
        per_channel = [*shape[:2], *[1] * (len(shape) - 2)]
        some_axes = [self.pick(1, size) for size in shape]
        other = self.pick(shape, shape, per_channel, per_channel[1:], some_axes, shape[-1:])
        inputs = [x, self.activation(other, is_constant=not self.number(0, 2))]
        return Layer(op_type, inputs[:: self.pick(1, -1)], {}, operator, clamp=self.clamp())

    def add(self):
        return self.arithmetic(
            *self.pick(("Add", "QLinearAdd"), ("Add", "QLinearAdd"), ("Sub", ""))
        )

    def mul(self):
        return self.arithmetic("Mul", "QLinearMul")

    def pool(self, op_type):
        x = self.image(least=5)
        kernel = self.numbers(1, 3, x.values.ndim - 2)
        attributes = {
            "kernel_shape": kernel,
            "strides": self.numbers(1, 3, len(kernel)),
            "pads": [self.number(0, size - 1) for size in kernel * 2],
            "ceil_mode": self.number(0, 1),
        }
        return Layer(op_type, [x], attributes)

    def max_pool(self):
        layer = self.pool("MaxPool")
        layer.attributes["dilations"] = self.numbers(1, 2, layer.inputs[0].values.ndim - 2)
        layer.keeps_scale = self.pick(True, False)
        return layer

    def average_pool(self):
        layer = self.pool("AveragePool")
        layer.attributes["count_include_pad"] = self.number(0, 1)
        layer.operator = "QLinearAveragePool"
        layer.clamp = self.clamp()
        return layer

    def global_pool(self):
        op_type, operator = self.pick(
            ("GlobalAveragePool", "QLinearGlobalAveragePool"), ("GlobalMaxPool", "")
        )
        return Layer(op_type, [self.image()], {}, operator)

    def reduction(self):
        x = self.image()
        first = self.number(0, x.values.ndim - 1)
        axes = np.arange(first, self.number(first + 1, x.values.ndim), dtype=np.int64)
        op_type = self.pick("ReduceMean", "ReduceMean", "ReduceMax")
        return Layer(op_type, [x, axes], {"keepdims": self.number(0, 1) if first else 1})

    def softmax(self):
        x = self.pick(self.image(), self.activation([2, self.pick(2, 12, 300)]))
        axis = self.number(-1, x.values.ndim - 1)
        return Layer("Softmax", [x], {"axis": axis}, "QLinearSoftmax", {"axis": axis, "opset": 13})

    def arg_max(self):
        x = self.image()
        attributes = {"axis": self.number(-1, 2), "keepdims": self.number(0, 1)}
        attributes["select_last_index"] = self.number(0, 1)
        return Layer(self.pick("ArgMax", "ArgMin"), [x], attributes)

    def concat(self):
        shape = self.image().values.shape
        axis = self.number(1, len(shape) - 1)
        shapes = [[*shape[:axis], size, *shape[axis + 1 :]] for size in self.numbers(1, 5, 3)]
        inputs = [self.activation(shape) for shape in shapes[: self.number(2, 3)]]
        return Layer("Concat", inputs, {"axis": axis}, "QLinearConcat", keeps_scale=self.pick(0, 1))

    def resize(self):
        x = self.image(rank=2)
        scales = np.float32([1, 1, self.pick(1, 2, 3), self.pick(1.5, 2, 2)])
        attributes = self.pick(
            {}, {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        )
        return Layer("Resize", [x, None, scales], attributes, keeps_scale=self.pick(0, 1))

    def pad(self):
        x = self.image(least=3)
        pads = [self.number(0, 2) if axis > 1 else 0 for axis in [*range(x.values.ndim)] * 2]
        mode = self.pick("constant", "constant", "reflect", "edge")
        return Layer("Pad", [x, np.int64(pads)], {"mode": mode}, keeps_scale=self.pick(0, 1))

    def unary(self):
        op_type = self.pick("Sigmoid", "LeakyRelu", self.pick("Tanh", "HardSwish", "Erf", "Elu"))
        operator = f"QLinear{op_type}" if op_type in ("Sigmoid", "LeakyRelu") else ""
        attributes = {"alpha": 0.2} if op_type == "LeakyRelu" else {}
        return Layer(op_type, [self.image()], attributes, operator)


KINDS = [
    *(Maker.conv, Maker.pointwise, Maker.depthwise, Maker.gemm, Maker.matmul, Maker.add, Maker.mul),
    *(Maker.max_pool, Maker.average_pool, Maker.global_pool, Maker.reduction, Maker.softmax),
    *(Maker.arg_max, Maker.concat, Maker.resize, Maker.pad, Maker.unary),
]


def random_layers(seed, dtype, as_operator, float_ends):
    """A builder that holds one layer of each kind. Its outputs come in the order of KINDS."""
    rng = np.random.default_rng(seed)
    builder = Builder(rng, float_ends)
    for kind in KINDS:
        builder.add(kind(Maker(rng, dtype)), as_operator)
    return builder
