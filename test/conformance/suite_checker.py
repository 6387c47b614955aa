"""`check` gives the reference's verdict, on every model and on seeded faulty versions of it."""

import random

import onnx
from common import graphs_in, is_valid, onnxc
from core import RefusedError, context, library
from samples import SAMPLES


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for item in value if field.is_repeated else [value]:
                yield from messages_in(item)


def damage(model, rng):
    """Clears, changes, repeats or moves one field, anywhere."""
    if rng.random() < 0.2 and model.opset_import:
        rng.choice(model.opset_import).version = rng.randint(1, onnx.defs.onnx_opset_version() + 1)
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
        "my",
        *(n for g in graphs_in(model.graph) for node in g.node[:3] for n in node.output),
    ]
    value = {
        field.TYPE_STRING: rng.choice(names),
        field.TYPE_BYTES: b"abcd",
        field.TYPE_ENUM: field.enum_type and rng.choice(field.enum_type.values).number,
    }.get(field.type, rng.choice([0, 1, 2, 3, 7, 8, 14, 17, 27, 30, -1]))
    if field.type == field.TYPE_UINT64:
        value = abs(value)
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


def assert_verdict(complaint, expected):
    assert (not complaint) == expected, complaint or "the reference rejects it"


def with_plain_domains(model):
    """The stated difference: ai.onnx is a spelling of the default domain."""
    for message in messages_in(model):
        if getattr(message, "domain", None) == "ai.onnx":
            message.domain = ""
    return model


def is_external(model):
    return any(getattr(message, "data_location", 0) for message in messages_in(model))


def agrees_with_faults(name, original, rounds):
    for seed in range(rounds):
        rng, model = random.Random(f"{name} {seed}"), onnx.ModelProto.FromString(original)
        for _ in range(rng.choice([1, 1, 2])):
            damage(model, rng)
        data, complaint = model.SerializeToString(), ""
        with context() as core:
            try:
                core.call("check_model", core.decode("model", data))
            except RefusedError as error:
                complaint = str(error)
        try:
            assert_verdict(complaint, is_valid(with_plain_domains(model)))
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from None


def case_agrees(case):
    model = with_plain_domains(onnx.load(case.path, load_external_data=False))
    done = onnxc("check", case.path, check=False)
    expected = is_valid(str(case.path) if is_external(model) else model)
    assert_verdict(done.stderr if done.returncode else "", expected)
    if case.path.stat().st_size < 30_000:
        data = onnx.load(case.path).SerializeToString()
        agrees_with_faults(case.name, data, 8 if case.is_backend else 20)


def sample_agrees(make, part):
    onnx.checker.check_model(make())
    agrees_with_faults(f"{make.__name__} {part}", make().SerializeToString(), 500)


def checks(cases):
    library()
    for make in SAMPLES:
        for part in range(6):
            yield f"{make.__name__} {part}", sample_agrees, (make, part)
    for case in cases:
        yield case.name, case_agrees, (case,)
