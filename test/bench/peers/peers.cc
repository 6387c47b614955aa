// The peers' side of the codec benchmark: peers FILE prints as bench.c does. Built with PROTOBUF_C
// it is protobuf-c; else libprotobuf, at its better with or without an arena.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <string>
#ifdef PROTOBUF_C
#include "onnx.pb-c.h"
#else
#include "onnx.pb.h"
#endif

template <class Work> static double least(Work work) {
  double best = 1e30;
  for (int run = 0; run < 7; run++) {
    auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(
        best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
                  .count());
  }
  return best;
}

int main(int argc, char **argv) {
  std::stringstream stream;
  if (argc < 2 || !(stream << std::ifstream(argv[1], std::ios::binary).rdbuf())) return 2;
  const std::string bytes = stream.str();
#ifdef PROTOBUF_C
  auto decode = [&] {
    return onnx__model_proto__unpack(nullptr, bytes.size(), (const uint8_t *)bytes.data());
  };
  printf("decode %f\n", least([&] { onnx__model_proto__free_unpacked(decode(), nullptr); }));
  const Onnx__ModelProto *model = decode();
  if (!model) return 1;
  printf("encode %f\n", least([&] {
           auto *out = new uint8_t[onnx__model_proto__get_packed_size(model)];
           onnx__model_proto__pack(model, out);
           delete[] out;
         }));
#else
  double on_heap = least([&] { onnx::ModelProto().ParseFromString(bytes); });
  double in_arena = least([&] {
    google::protobuf::Arena arena;
    google::protobuf::Arena::CreateMessage<onnx::ModelProto>(&arena)->ParseFromString(bytes);
  });
  printf("decode %f\n", std::min(on_heap, in_arena));
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes)) return 1;
  printf("encode %f\n", least([&] { model.SerializeAsString(); }));
#endif
  return 0;
}
