// Runs a model with one float input on a ramp of values, and prints the start of its first output.
// Dynamic dimensions are set to 2.
//
//   serve fused.onnx

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: serve MODEL\n", stderr);
    return 2;
  }
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(OPS_LIBRARY);  // The one line that a fused model adds.
  Ort::Session session(environment, argv[1], options);

  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  std::replace(shape.begin(), shape.end(), int64_t{-1}, int64_t{2});
  Ort::Value input =
      Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  const size_t count = input.GetTensorTypeAndShapeInfo().GetElementCount();
  for (size_t i = 0; i < count; ++i) input.GetTensorMutableData<float>()[i] = static_cast<float>(i % 7) - 3;

  const std::string input_name = session.GetInputNames().front();
  const std::string output_name = session.GetOutputNames().front();
  const char* input_names[] = {input_name.c_str()};
  const char* output_names[] = {output_name.c_str()};
  const std::vector<Ort::Value> outputs =
      session.Run(Ort::RunOptions(), input_names, &input, 1, output_names, 1);

  const size_t shown = std::min<size_t>(8, outputs[0].GetTensorTypeAndShapeInfo().GetElementCount());
  for (size_t i = 0; i < shown; ++i) std::printf("%g\n", outputs[0].GetTensorData<float>()[i]);
  return 0;
} catch (const Ort::Exception& error) {
  std::fprintf(stderr, "serve: %s\n", error.what());
  return 1;
}
