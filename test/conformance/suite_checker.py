"""`check` gives the reference's verdict, on every model and on seeded faulty versions of it."""

import random

import onnx
from common import graphs_in, is_valid, onnxc


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for item in value if field.is_repeated else [value]:
                yield from messages_in(item)


def damage(model, rng):
    """Clears, changes, repeats or moves one field, anywhere."""
    if rng.random() < 0.2 and model.opset_import:
        rng.choice(model.opset_import).version = rng.randint(1, 27)
        return
    message = rng.choice(list(messages_in(model)))
    present = [field for field, _ in message.ListFields()]
    field = rng.choice(present if present and rng.random() < 0.8 else message.DESCRIPTOR.fields)
    names = [
        "",
        "x",
        "axis",
        "Relu",
        "ai.onnx.ml",
        *(n for g in graphs_in(model.graph) for node in g.node[:3] for n in node.output),
    ]
    value = {
        field.TYPE_STRING: rng.choice(names),
        field.TYPE_BYTES: b"abcd",
        field.TYPE_ENUM: field.enum_type and rng.choice(field.enum_type.values).number,
    }.get(field.type, rng.choice([0, 1, 2, 3, 7, 8, 14, 30]))
    current = getattr(message, field.name)
    if field in present and rng.random() < 0.3:
        message.ClearField(field.name)
    elif not field.is_repeated:
        current.SetInParent() if field.message_type else setattr(message, field.name, value)
    elif current and rng.random() < 0.7:
        at = rng.randrange(len(current))
        if rng.random() < 0.7:
            current.append(current[at])
        if rng.random() < 0.6:
            del current[at]
    else:
        current.add() if field.message_type else current.append(value)


def agrees(path, model):
    """But for the two stated differences: the spelling ai.onnx, and the count of packed data."""
    for message in messages_in(model):
        if getattr(message, "domain", None) == "ai.onnx":
            message.domain = ""
    done = onnxc("check", path, check=False)
    external = any(getattr(message, "data_location", 0) for message in messages_in(model))
    expected = is_valid(str(path) if external else model)
    if expected and "bytes of data" in done.stderr:
        return
    assert (done.returncode == 0) == expected, done.stderr or "the reference rejects it"


def agrees_with_faults(case, rounds):
    original = onnx.load(case.path, load_external_data=False)
    agrees(case.path, original)
    for seed in range(rounds if case.path.stat().st_size < 30_000 else 0):
        model = onnx.load(case.path)
        damage(model, random.Random(f"{case.name} {seed}"))
        with open("faulty.onnx", "wb") as file:
            file.write(model.SerializeToString())
        try:
            agrees("faulty.onnx", model)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from None


def checks(cases):
    for case in cases:
        yield case.name, agrees_with_faults, (case, 3 if case.is_backend else 12)
