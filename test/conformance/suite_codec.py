"""Every model comes back from `convert`, and `print` reads back; the examples write their files.
Damaged bytes are accepted or refused as by protobuf, and mean the same."""

import random
import subprocess
from pathlib import Path

import onnx
from common import BUILD, onnxc
from core import MODEL, RefusedError, context, library
from google.protobuf import message, text_format
from samples import SAMPLES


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


def sample_comes_back(make):
    onnx.save(make(), "in.onnx")
    comes_back(Path("in.onnx"))


def split(data):
    """The fields of a message as (tag, payload) pairs, or None if it has none but the usual."""
    fields, at = [], 0

    def varint():
        nonlocal at
        value = shift = 0
        while data[at] & 0x80:
            value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        at += 1
        return value | data[at - 1] << shift

    try:
        while at < len(data):
            tag, start = varint(), at
            if tag & 7 == 2:
                size = varint()
                start, at = at, at + size
            elif tag & 7 == 0:
                varint()
            else:
                at += {1: 8, 5: 4}[tag & 7]
            fields.append((tag, data[start:at]))
    except (IndexError, KeyError):
        return None
    return fields if at == len(data) else None


def varint_bytes(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint_bytes(value >> 7)


def mutate(data, rng):
    """Changes the fields of one message at any depth, or its bytes; outer lengths stay right."""
    fields = split(data)
    if not fields or rng.random() < 0.05:
        at = rng.randint(0, len(data))
        return data[:at] + rng.randbytes(rng.randint(0, 2)) + data[at + rng.randint(0, 1) :]
    at = rng.choices(range(len(fields)), [len(payload) + 4 for _, payload in fields])[0]
    tag, payload = fields[at]
    other, place = rng.randint(1, 27) << 3, rng.randint(0, len(fields))
    if tag & 7 == 2 and split(payload) and rng.random() < 0.85:
        if rng.random() < 0.15:
            fields.insert(at, fields[at])
        fields[at] = tag, mutate(payload, rng)
    elif rng.random() < 0.2:
        rng.shuffle(fields)
    else:
        number = varint_bytes(rng.choice([0, 1, 2, 7, 15, 2**31, 2**32 + 1, 2**64 - 1]))
        group = b"\x08\x01" + varint_bytes(other | 4)
        added = [(tag, payload), (other | tag & 7, payload), (other, number), (tag & ~7, number)]
        added += [(tag | 2 if not tag & 7 else tag, payload), (other | 2, b""), (other | 3, group)]
        fields.insert(place, rng.choice([*added, (other | 5, b"abcd"), (other | 1, b"abcdefgh")]))
    return b"".join(
        varint_bytes(tag) + (varint_bytes(len(payload)) if tag & 7 == 2 else b"") + payload
        for tag, payload in fields
    )


def by_protobuf(data):
    try:
        return onnx.ModelProto.FromString(data).SerializeToString()
    except message.DecodeError:
        return None


def agrees_on_mutants(name, source, rounds):
    original = source.read_bytes() if isinstance(source, Path) else source().SerializeToString()
    for seed in range(rounds):
        rng, data = random.Random(f"{name} {seed}"), original
        for _ in range(rng.randint(1, 5)):
            data = mutate(data, rng)
        expected = by_protobuf(data)
        with context() as core:
            try:
                out = core.encode(MODEL, core.decode("model", data))
            except RefusedError as error:
                assert expected is None, f"seed {seed}: {error}"
                continue
        assert expected is not None, f"seed {seed}: protobuf refuses it"
        assert by_protobuf(out) == expected, f"seed {seed}: the content changed"


def example_writes(name, expected):
    subprocess.run([BUILD / "examples" / name], check=True, capture_output=True)
    assert Path(expected.name).read_bytes() == expected.read_bytes()
    assert onnxc("print", expected.name).stdout == expected.with_suffix(".txt").read_bytes()


def checks(cases):
    library()
    for make in SAMPLES:
        yield make.__name__, sample_comes_back, (make,)
        yield f"{make.__name__} mutants", agrees_on_mutants, (make.__name__, make, 4000)
    for case in cases:
        if case.path.stat().st_size < 4000:
            yield f"{case.name} mutants", agrees_on_mutants, (case.name, case.path, 10)
        yield case.name, comes_back, (case.path,)
        if case.group == "examples":
            yield f"{case.name} written", example_writes, (case.path.stem.split("_")[0], case.path)
