"""Decoding, encoding, checking and inferring."""

import subprocess
from pathlib import Path

import onnx
from networks import NETWORKS
from workloads import FOLDER, cached, heading, large_graph, least_ms, measure, row


def compiled_peers():
    packages = ["protobuf-compiler", "libprotobuf-dev", "protobuf-c-compiler", "libprotobuf-c-dev"]
    if subprocess.run(["dpkg", "--status", *packages], capture_output=True).returncode:
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(
            ["apt-get", "install", "-qq", *packages], check=True, stdout=subprocess.DEVNULL
        )
    source = Path(__file__).resolve().parent / "peers/peers.cc"
    commands = {
        "libprotobuf": "protoc --cpp_out=. onnx.proto && "
        f"c++ -O2 -I. {source} onnx.pb.cc -lprotobuf",
        "protobuf-c": "protoc-c --c_out=. onnx.proto && cc -O2 -c onnx.pb-c.c && "
        f"c++ -O2 -I. -DPROTOBUF_C {source} onnx.pb-c.o -lprotobuf-c",
    }
    (FOLDER / "onnx.proto").write_text((Path(onnx.__file__).parent / "onnx.proto").read_text())
    for name, command in commands.items():
        if not (FOLDER / name).exists():
            subprocess.run(f"{command} -o {name}", shell=True, check=True, cwd=FOLDER)
    return {name: FOLDER / name for name in commands}


def codec_times(path):
    data = path.read_bytes()
    model = onnx.ModelProto.FromString(data)
    times = {name: measure(path, program=program) for name, program in compiled_peers().items()}
    times["upb"] = {
        "decode": least_ms(lambda: onnx.ModelProto.FromString(data)),
        "encode": least_ms(model.SerializeToString),
    }
    return times


def main(_folders):
    graph, resnet = large_graph(), cached("ResNet-50", NETWORKS["ResNet-50"])
    bare = onnx.load(graph)
    del bare.graph.value_info[:]
    bare = cached("bare-graph", lambda: bare)
    heading("Work", "onnxc, ms", "Peers, ms", "Fastest peer / onnxc")

    def compare(title, ours, peers):
        listed = ", ".join(f"{name} {time:.3g}" for name, time in peers.items())
        row(title, ours, listed, min(peers.values()) / ours)

    for title, path, works in [
        ("the graph", graph, ["decode", "encode"]),
        ("ResNet-50", resnet, ["decode"]),
    ]:
        peers = codec_times(path)
        for work, ours in measure(path, *works).items():
            compare(
                f"{work.title()} {title}",
                ours,
                {name: times[work] for name, times in peers.items()},
            )
    ours, data = measure(graph, "walk", "decode", "check"), graph.read_bytes()
    compare(
        "Check the graph",
        ours["decode"] + ours["check"],
        {"onnx.checker": least_ms(lambda: onnx.checker.check_model(data))},
    )
    times, stripped = measure(bare, "decode", "infer"), bare.read_bytes()
    peer = least_ms(lambda: onnx.shape_inference.infer_shapes(stripped))
    compare("Infer its shapes", sum(times.values()), {"onnx.shape_inference": peer})
    print(f"\nDecoding the graph takes {ours['decode'] / ours['walk']:.1f} times a bare walk.")
    for title, path in [("the graph", graph), ("ResNet-50", resnet)]:
        memory, size = measure(path, "memory")["memory"], path.stat().st_size
        print(f"Decoded, {title} takes {memory / size:.2g} times its {size:,} bytes.")
