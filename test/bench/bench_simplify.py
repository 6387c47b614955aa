"""`onnxc optimize` beside the Python simplifiers: nodes, bytes, failures and time.

Each tool reads a file and writes one, with overridable initializers frozen where it can. A peer is
imported already, and the command's start-up is counted. An output fails if the tool does, if it is
no longer valid, or if its results differ; it then counts as no change.
"""

import functools
import importlib.metadata
import multiprocessing
import os
import time
from pathlib import Path

import numpy as np
import onnx
import onnxoptimizer
import onnxsim
import onnxslim
from common import (
    assert_expected,
    assert_same,
    find_cases,
    is_valid,
    nodes_in,
    onnxc,
    oracle,
)
from huggingface_hub import hf_hub_download
from networks import NETWORKS
from workloads import OUTPUT, cached, heading, row

PATIENCE = 300  # seconds
TOOLS = {
    "onnxc": lambda a, b: onnxc("optimize", a, b, "--add", "freeze_initializers"),
    "onnxsim": lambda a, b: onnx.save(onnxsim.simplify(onnx.load(a))[0], b),
    "onnxslim": lambda a, b: onnx.save(onnxslim.slim(onnx.load(a)), b),
    "onnxoptimizer": lambda a, b: onnx.save(onnxoptimizer.optimize(onnx.load(a)), b),
}


def size_of(path):
    model = onnx.load(path)
    return len(nodes_in(model)), model.ByteSize()


def attempt(tool, path, verify, answers):
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    OUTPUT.unlink(missing_ok=True)
    start = time.perf_counter()
    try:
        TOOLS[tool](path, OUTPUT)
    finally:
        answers.put(time.perf_counter() - start)
    assert is_valid(OUTPUT) or not is_valid(path)
    verify(OUTPUT)
    answers.put(size_of(OUTPUT))


def outcome(tool, path, verify):
    """Nodes, bytes, failures and seconds. In a process of its own, as a peer may abort."""
    answers = multiprocessing.SimpleQueue()
    process = multiprocessing.Process(target=attempt, args=(tool, path, verify, answers))
    start = time.perf_counter()
    process.start()
    process.join(PATIENCE)
    process.kill()
    seconds = time.perf_counter() - start if answers.empty() else answers.get()
    return (*size_of(path), 1, seconds) if answers.empty() else (*answers.get(), 0, seconds)


def compare(title, models):
    nodes, size = np.sum([size_of(path) for path, _ in models], axis=0)
    row(title, "before", nodes, size, "", "")
    for tool in TOOLS:
        *counts, seconds = np.sum([outcome(tool, *model) for model in models], axis=0)
        row("", tool, *map(int, counts), seconds)


def agrees_on(feeds, original, path):
    expected = oracle(original).run(None, feeds)
    assert_same(oracle(path).run(None, feeds), expected, (0, 0, 1e-3))


def loads(_feeds, _original, path):
    oracle(path)


def full_size():
    """Title, path, feeds and an output's test. Kokoro amplifies rounding: it need only load."""
    image = {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    for name in ("ResNet-18", "ResNet-50"):
        yield name, cached(name, NETWORKS[name]), image, agrees_on
    ids = np.arange(10, 42)[None]
    text = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    speech = {"input": ids, "input_lengths": np.array([32]), "scales": np.float32([0, 1, 0])}
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    for repository, file, feeds, test in [
        ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", text, agrees_on),
        ("rhasspy/piper-voices", voice, speech, agrees_on),
        ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", None, loads),
    ]:
        yield repository.split("/")[1], Path(hf_hub_download(repository, file)), feeds, test


def main(folders):
    print(*(f"{tool} {importlib.metadata.version(tool)}" for tool in list(TOOLS)[1:]), sep=", ")
    print()
    heading("Models", "Tool", "Nodes", "Bytes", "Failures", "Seconds")
    cases = [case for case in find_cases(folders) if case.group == "models"]
    # Inlining adds nodes that were not counted before.
    cases = [c for c in cases if not onnx.load(c.path, load_external_data=False).functions]
    if cases:
        models = [(case.path, functools.partial(assert_expected, case)) for case in cases]
        compare(f"{len(cases)} small exports", models)
    for title, path, feeds, test in full_size():
        compare(title, [(path, functools.partial(test, feeds, path))])
