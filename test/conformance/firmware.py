"""Generated code on other machines: a Cortex-M4F board under QEMU, or a program under qemu-user.

    outputs = run_case(folder)         # {name: array} for each data set of a case folder

    code = generate(path, work, feeds) # the steps, for a model with inputs of your own
    outputs = Board(code).run([feeds], [expected])

All functions raise AssertionError with the tool's own words if a step fails.
"""

import re
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from common import feeds_of, onnxc, quantization_steps, read_values, real_inputs, tolerance
from onnx import numpy_helper

MCU = Path(__file__).resolve().parents[1] / "mcu"
CORTEX_M4F = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
INSTRUCTIONS_PER_TICK = 40
SET_INPUT, RUN, SEND_OUTPUT, RESET_STATE = range(4)  # the requests of test/mcu/compiled.c


def call(folder, *command):
    """Runs a tool in a folder, and returns all that it printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=110,
    )
    assert done.returncode == 0, f"{command[0]} ended with {done.returncode}: {done.stdout}"
    return done.stdout


@dataclass
class Code:
    """A folder with the files that `onnxc compile` wrote, and the figures that it printed."""

    folder: Path
    model: onnx.ModelProto
    has_state: bool
    arena: int
    weights: int
    multiply_accumulates: int


def generate(path, folder, feeds, *options):
    """Compiles the model at `path` for the shapes of `feeds`."""
    model = onnx.load(path, load_external_data=False)
    shapes = [
        f"--input-shape={info.name}={','.join(map(str, feeds[info.name].shape))}"
        for info in real_inputs(model)
    ]
    report = onnxc("compile", path, folder, *shapes, *options).stdout.decode()
    figures = re.findall(r"^(?:Arena|Weights|Work) +(\d+) ", report, re.M)
    return Code(Path(folder).resolve(), model, "--state" in options, *map(int, figures))


class Machine:
    """Generated code, built with test/mcu/compiled.c. A subclass sets `command`, which runs it."""

    byte_order = "<"

    def __init__(self, code):
        self.code = code
        self.command = []
        self.printed = ""
        self.driver = ["-I.", MCU / "compiled.c", *(["-DHAS_STATE"] if code.has_state else [])]

    def request(self, action, index=0, size=0):
        return struct.pack(f"{self.byte_order}3I", action, index, size)

    def requests_of_run(self, feeds, like):
        graph = self.code.model.graph
        for index, info in enumerate(real_inputs(self.code.model)):
            if info.name in feeds:
                value = feeds[info.name]
                yield self.request(SET_INPUT, index, value.nbytes)
                yield value.astype(value.dtype.newbyteorder(self.byte_order)).tobytes()
        yield self.request(RUN)
        names = [info.name for info in graph.output]
        for name, value in like.items():
            yield self.request(SEND_OUTPUT, names.index(name), value.nbytes)

    def run(self, all_feeds, all_like):
        """Runs once for each of the feeds, in one arena, and returns the outputs of each run.

        `all_like` says for each run which outputs to fetch, by arrays of their types and shapes.
        """
        requests = [self.request(RESET_STATE)] if self.code.has_state else []
        for feeds, like in zip(all_feeds, all_like, strict=True):
            requests += self.requests_of_run(feeds, like)
        (self.code.folder / "requests").write_bytes(b"".join(requests))
        self.printed = call(self.code.folder, *self.command)
        with open(self.code.folder / "answers", "rb") as answers:
            return [{name: self.read(answers, like[name]) for name in like} for like in all_like]

    def read(self, answers, like):
        values = np.frombuffer(answers.read(like.nbytes), like.dtype.newbyteorder(self.byte_order))
        return values.astype(like.dtype).reshape(like.shape)


class Host(Machine):
    def __init__(self, code, compiler=("cc",)):
        super().__init__(code)
        sources = [*self.driver, MCU / "hosted.c", "model.c"]
        call(code.folder, *compiler, *sources, "-lm", "-o", "program")
        self.command = ["./program"]


class BigEndian(Host):
    byte_order = ">"

    def __init__(self, code):
        super().__init__(code, ("mips-linux-gnu-gcc", "-O1", "-static"))
        self.command = ["qemu-mips", "./program"]


@dataclass
class Costs:
    """Of the slowest run. All sizes are bytes, beyond those of an empty program."""

    instructions: int
    ram: int  # the arena, static data and stack
    flash: int  # code and weights
    code: int  # all flash but the weights and tables


class Board(Machine):
    compiler = (
        *("arm-none-eabi-gcc", "-std=gnu99", "-O2", *CORTEX_M4F),
        *("-ffunction-sections", "-fdata-sections"),
    )

    def __init__(self, code):
        super().__init__(code)
        call(code.folder, *self.compiler, "-c", "model.c", MCU / "board.c")
        self.link("firmware.elf", *self.driver, "model.o")
        self.command = [
            *("qemu-system-arm", "-M", "mps2-an386", "-icount", "shift=0", "-nographic"),
            *("-monitor", "none", "-serial", "none", "-kernel", "firmware.elf"),
            *("-semihosting-config", "enable=on,target=native"),
        ]

    def link(self, output, *inputs):
        options = ["--specs=nano.specs", "-nostartfiles", "-T", MCU / "link.ld"]
        options.append("-Wl,--gc-sections,--no-warn-rwx-segments")
        call(self.code.folder, *self.compiler, *options, "board.o", *inputs, "-lm", "-o", output)

    def flash_and_static_data(self, *inputs):
        self.link("sized.elf", MCU / "empty.c", *inputs)
        row = call(self.code.folder, "arm-none-eabi-size", "sized.elf").splitlines()[1]
        text, data, bss = map(int, row.split()[:3])
        return np.array([text + data, data + bss])

    def costs(self):
        """Call this after `run`."""
        kept = [f"-Wl,-u,model_{name}" for name in ("input", "output", "run")]
        sizes = self.flash_and_static_data("model.o", *kept) - self.flash_and_static_data()
        flash, static_data = sizes.tolist()
        ticks = max(map(int, re.findall(r"^ticks (\d+)", self.printed, re.M)))
        stack = int(re.search(r"^stack (\d+)", self.printed, re.M)[1])
        ram = self.code.arena + static_data + stack
        return Costs(ticks * INSTRUCTIONS_PER_TICK, ram, flash, flash - self.code.weights)


def data_sets(folder):
    """The inputs and the expected outputs of each data set of a case folder."""
    model = onnx.load(Path(folder) / "model.onnx", load_external_data=False)
    sets = sorted(Path(folder).glob("test_data_set_*"))
    return [(feeds_of(model, s), read_values(s, "output", model.graph.output)) for s in sets]


def run_case(folder, machine=Board):
    """The outputs of each data set of a case folder. Sets of equal shapes share a build."""
    sets = data_sets(folder)
    by_shapes = {}
    for index, (feeds, _) in enumerate(sets):
        shapes = tuple(sorted((name, value.shape) for name, value in feeds.items()))
        by_shapes.setdefault(shapes, []).append(index)
    outputs = {}
    for indices in by_shapes.values():
        all_feeds, all_like = zip(*(sets[index] for index in indices), strict=True)
        with tempfile.TemporaryDirectory() as work:
            code = generate(Path(folder) / "model.onnx", work, all_feeds[0])
            outputs.update(zip(indices, machine(code).run(all_feeds, all_like), strict=True))
    return [outputs[index] for index in range(len(sets))]


def compiled_tolerance(case):
    """As common.tolerance, but an output that was quantized may be some steps off."""
    model = onnx.load(case.path)
    outputs = {info.name for info in model.graph.output}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    scales = [
        float(numpy_helper.to_array(constants[node.input[1]]).max())
        for node in model.graph.node
        if node.op_type == "DequantizeLinear" and node.output[0] in outputs
    ]
    if scales:
        return 0, quantization_steps(model) * max(scales), 0
    return tolerance(case, model)
