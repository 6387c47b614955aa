"""Decoding, encoding and checking."""

import onnx
from workloads import heading, large_graph, least_ms, measure, row


def main(_folders):
    path = large_graph()
    data = path.read_bytes()
    model = onnx.ModelProto.FromString(data)
    ours = measure(path, "walk", "decode", "encode", "check", "memory")
    heading("Work", "onnxc, ms", "Peer", "Peer, ms", "Peer / onnxc")
    for work, peer, time in [
        ("decode", "a bare walk", ours["walk"]),
        ("decode", "upb", least_ms(lambda: onnx.ModelProto.FromString(data))),
        ("encode", "upb", least_ms(model.SerializeToString)),
        ("check", "onnx.checker", least_ms(lambda: onnx.checker.check_model(data))),
    ]:
        row(work, ours[work], peer, time, time / ours[work])
    print(f"\nMemory: {ours['memory'] / len(data):.2f} times the file's {len(data):,} bytes")
