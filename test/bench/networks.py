"""Well-known convolutional networks for 224 by 224 images, with seeded weights."""

import numpy as np
from onnx import helper, numpy_helper
from workloads import float_info, model_of


class Network:
    """Layers as an exporter leaves them: batch normalization is not yet folded."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.nodes, self.weights, self.channels = [], [], {"image": 3}

    def constant(self, values, dtype=np.float32):
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def weight(self, *shape):
        return self.constant(self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:])))

    def add(self, op_type, *inputs, channels=None, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        self.channels[name] = channels or self.channels[inputs[0]]
        return name

    def normalize(self, x):
        ranges = [(0.8, 1.2), (-0.1, 0.1), (-0.1, 0.1), (0.8, 1.2)]
        values = [self.random.uniform(*bounds, self.channels[x]) for bounds in ranges]
        return self.add("BatchNormalization", x, *map(self.constant, values))

    def conv(self, x, channels, size=1, stride=1, group=1, then="Relu", normalized=True):
        weight = self.weight(channels, self.channels[x] // group, size, size)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        x = self.add("Conv", x, weight, channels=channels, group=group, **window)
        x = self.normalize(x) if normalized else x
        bounds = [self.constant(0), self.constant(6)] if then == "Clip" else []
        return self.add(then, x, *bounds) if then else x

    def pool(self, x):
        return self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def concat(self, *parts):
        return self.add("Concat", *parts, axis=1, channels=sum(self.channels[x] for x in parts))

    def classify(self, x):
        x = self.add("Flatten", self.add("GlobalAveragePool", x))
        bias = self.constant(self.random.uniform(-1, 1, 1000))
        y = self.add("Gemm", x, self.weight(1000, self.channels[x]), bias, transB=1)
        inputs, outputs = [float_info("image", [1, 3, 224, 224])], [float_info(y, [1, 1000])]
        return model_of(self.nodes, inputs, outputs, initializer=self.weights)


def resnet(depths, bottleneck, groups=1):
    net = Network()
    x = net.pool(net.conv("image", 64, 7, 2))
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 2 if stage and not block else 1
            if bottleneck:
                inner = width * 2 if groups > 1 else width
                y = net.conv(net.conv(x, inner), inner, 3, stride, groups)
                y = net.conv(y, width * 4, then=None)
            else:
                y = net.conv(net.conv(x, width, 3, stride), width, 3, then=None)
            if net.channels[x] != net.channels[y]:
                x = net.conv(x, net.channels[y], 1, stride, then=None)
            x = net.add("Relu", net.add("Add", y, x))
    return net.classify(x)


def mobilenet_v2():
    net = Network()
    x = net.conv("image", 32, 3, 2, then="Clip")
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (channels, depth, stride) in enumerate(stages):
        for block in range(depth):
            y = net.conv(x, 6 * net.channels[x], then="Clip") if stage else x
            y = net.conv(y, net.channels[y], 3, 1 if block else stride, net.channels[y], "Clip")
            y = net.conv(y, channels, then=None)
            x = net.add("Add", x, y) if block else y
    return net.classify(net.conv(x, 1280, then="Clip"))


def shufflenet_v2():
    net = Network()
    x = net.pool(net.conv("image", 24, 3, 2))
    for half, depth, side in [(58, 4, 28), (116, 8, 14), (232, 4, 7)]:
        for block in range(depth):
            if block:
                left, right = f"{x}_left", f"{x}_right"
                net.nodes.append(helper.make_node("Split", [x], [left, right], axis=1))
                net.channels |= {left: half, right: half}
            else:
                left = net.conv(x, net.channels[x], 3, 2, net.channels[x], None)
                left, right = net.conv(left, half), x
            right = net.conv(net.conv(right, half), half, 3, 1 if block else 2, half, None)
            x = net.concat(left, net.conv(right, half))
            x = net.add("Reshape", x, net.constant([1, 2, half, side, side], np.int64))
            x = net.add("Transpose", x, perm=[0, 2, 1, 3, 4])
            x = net.add("Reshape", x, net.constant([1, 2 * half, side, side], np.int64))
    return net.classify(net.conv(x, 1024))


def densenet_121():
    net = Network()
    x = net.pool(net.conv("image", 64, 7, 2))
    for stage, depth in enumerate([6, 12, 24, 16]):
        if stage:
            x = net.conv(x, net.channels[x] // 2, then=None, normalized=False)
            x = net.add("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
        for _ in range(depth):
            y = net.conv(net.add("Relu", net.normalize(x)), 128)
            x = net.concat(x, net.conv(y, 32, 3, then=None, normalized=False))
        x = net.add("Relu", net.normalize(x))
    return net.classify(x)


NETWORKS = {
    "ResNet-18": lambda: resnet([2, 2, 2, 2], bottleneck=False),
    "ResNet-50": lambda: resnet([3, 4, 6, 3], bottleneck=True),
    "MobileNetV2": mobilenet_v2,
    "ResNeXt-50": lambda: resnet([3, 4, 6, 3], bottleneck=True, groups=32),
    "ShuffleNetV2": shufflenet_v2,
    "DenseNet-121": densenet_121,
}
