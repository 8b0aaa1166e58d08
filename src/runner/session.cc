// This file also runs on the user's ONNX Runtime, so it calls nothing newer than the C API of 1.18.
#include "src/runner/session.h"

#include <array>
#include <chrono>
#include <exception>
#include <stdexcept>
#include <utility>

#include "absl/strings/ascii.h"
#include "onnxruntime_cxx_api.h"

namespace onnx_fuse::runner {
namespace {

// ONNX Runtime numbers its types as ONNX does, except that it has no FLOAT8E8M0.
constexpr int32_t kFloat8E8M0 = 24;

ONNXTensorElementDataType ToRuntimeType(int32_t type) {
  if (type == kFloat8E8M0) throw std::invalid_argument("ONNX Runtime has no float8e8m0 tensors");
  return static_cast<ONNXTensorElementDataType>(type > kFloat8E8M0 ? type - 1 : type);
}

int32_t FromRuntimeType(int32_t type) { return type >= kFloat8E8M0 ? type + 1 : type; }

size_t ByteSize(size_t type, size_t count) {
  static constexpr std::array kBits = {0,  32, 8,   8,  16, 16, 32, 64, 0, 8, 16, 64, 32,
                                       64, 64, 128, 16, 8,  8,  8,  8,  4, 4, 4,  2,  2};
  if (type >= kBits.size()) throw std::invalid_argument("an output has a type that is not known here");
  return (count * kBits[type] + 7) / 8;
}

// Calls `body`, turning ONNX Runtime's exceptions into a status.
template <typename Body>
auto Guarded(Body body) -> absl::StatusOr<decltype(body())> {
  try {
    return body();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(absl::StripAsciiWhitespace(error.what()));
  }
}

Ort::Env& Environment() {
  // Never destroyed: at exit it could outlive the runtime's own statics.
  static auto* const environment = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "onnx-fuse");
  return *environment;
}

Ort::SessionOptions ToRuntimeOptions(const SessionOptions& options) {
  Environment();  // Registering a library logs through it.
  Ort::SessionOptions result;
  result.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  result.SetGraphOptimizationLevel(options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
  result.SetIntraOpNumThreads(options.threads);
  // The C API has no switch for this, but a parallel plan reuses nothing. With one thread it would be serial.
  if (!options.reuses_memory) result.SetExecutionMode(ORT_PARALLEL).SetInterOpNumThreads(2);
  // Sessions take turns here, and idle threads that spin would slow the next one.
  result.AddConfigEntry("session.force_spinning_stop", "1");
  if (!options.ops_library.empty()) result.RegisterCustomOpsLibrary(options.ops_library.c_str());
  for (const std::filesystem::path& library : options.custom_ops)
    result.RegisterCustomOpsLibrary(library.c_str());
  if (!options.profile_prefix.empty()) result.EnableProfiling(options.profile_prefix.c_str());
  if (!options.optimized_model.empty()) {
    result.SetOptimizedModelFilePath(options.optimized_model.c_str());
    result.AddConfigEntry("session.optimized_model_external_initializers_file_name", "optimized.data");
  }
  if (!options.data_folder.empty()) {
    result.AddConfigEntry("session.model_external_initializers_file_folder_path",
                          options.data_folder.c_str());
  }
  return result;
}

Ort::Value ToValue(const TensorView& tensor) {
  const ONNXTensorElementDataType type = ToRuntimeType(tensor.type);
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    Ort::Value value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), tensor.shape.data(),
                                                tensor.shape.size(), type);
    if (value.GetTensorTypeAndShapeInfo().GetElementCount() != tensor.strings.size()) {
      throw std::invalid_argument("a string tensor's size contradicts its shape");
    }
    for (size_t i = 0; i < tensor.strings.size(); ++i) {
      const std::string& text = tensor.strings[i];
      text.copy(value.GetResizedStringTensorElementBuffer(i, text.size()), text.size());
    }
    return value;
  }
  static const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(memory, const_cast<char*>(tensor.bytes.data()), tensor.bytes.size(),
                                  tensor.shape.data(), tensor.shape.size(), type);
}

// Takes the inputs that make up one value off the front of `inputs`.
Ort::Value TakeValue(std::span<const Input>& inputs) {
  const Input& first = inputs.front();
  std::vector<Ort::Value> parts;
  for (; !inputs.empty() && inputs.front().name == first.name; inputs = inputs.subspan(1))
    parts.push_back(ToValue(inputs.front().tensor));
  if (first.container == Container::kNone) return std::move(parts.front());
  if (first.container == Container::kSequence) return Ort::Value::CreateSequence(parts);
  if (parts.size() != 2) throw std::invalid_argument("map '" + first.name + "' needs keys and values");
  return Ort::Value::CreateMap(parts[0], parts[1]);
}

Tensor ToTensor(Ort::Value& value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  Tensor tensor{.type = FromRuntimeType(info.GetElementType()), .shape = info.GetShape()};
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    const size_t count = info.GetElementCount();
    for (size_t i = 0; i < count; ++i) tensor.strings.push_back(value.GetStringTensorElement(i));
  } else if (const size_t size = ByteSize(info.GetElementType(), info.GetElementCount()); size > 0) {
    tensor.bytes.assign(static_cast<const char*>(value.GetTensorMutableRawData()), size);
  }
  return tensor;
}

void Flatten(Ort::Value value, std::vector<Tensor>& tensors) {
  if (!value || !value.HasValue()) return;
  if (value.IsTensor()) {
    tensors.push_back(ToTensor(value));
    return;
  }
  const size_t count = value.GetCount();
  for (size_t i = 0; i < count; ++i) Flatten(value.GetValue(i, Ort::AllocatorWithDefaultOptions()), tensors);
}

}  // namespace

struct Session::State {
  explicit State(Ort::Session loaded) : session(std::move(loaded)), output_names(session.GetOutputNames()) {}

  std::vector<Ort::Value> Run(std::span<const Input> inputs, double* seconds = nullptr) {
    std::vector<const char*> names;
    std::vector<Ort::Value> values;
    while (!inputs.empty()) {
      names.push_back(inputs.front().name.c_str());
      values.push_back(TakeValue(inputs));
    }
    std::vector<const char*> wanted;
    wanted.reserve(output_names.size());
    for (const std::string& name : output_names) wanted.push_back(name.c_str());
    Ort::RunOptions quiet;
    quiet.SetRunLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);

    const auto start = std::chrono::steady_clock::now();
    auto outputs =
        session.Run(quiet, names.data(), values.data(), names.size(), wanted.data(), wanted.size());
    if (seconds) *seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return outputs;
  }

  Ort::Session session;
  std::vector<std::string> output_names;
};

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

absl::StatusOr<Session> Session::FromFile(const std::filesystem::path& model, const SessionOptions& options) {
  return Guarded([&] {
    return Session(
        std::make_unique<State>(Ort::Session(Environment(), model.c_str(), ToRuntimeOptions(options))));
  });
}

absl::StatusOr<Session> Session::FromBytes(std::string_view model, const SessionOptions& options) {
  return Guarded([&] {
    return Session(std::make_unique<State>(
        Ort::Session(Environment(), model.data(), model.size(), ToRuntimeOptions(options))));
  });
}

void Session::WarmUp() { Environment(); }

const std::vector<std::string>& Session::output_names() const { return state_->output_names; }

absl::StatusOr<std::vector<Tensor>> Session::Run(std::span<const Input> inputs) {
  return Guarded([&] {
    std::vector<Tensor> tensors;
    for (Ort::Value& value : state_->Run(inputs)) {
      if (!value || !value.HasValue() || !value.IsTensor()) {
        throw std::invalid_argument("output '" + output_names()[tensors.size()] + "' is not a tensor");
      }
      tensors.push_back(ToTensor(value));
    }
    return tensors;
  });
}

absl::StatusOr<std::vector<std::vector<Tensor>>> Session::RunFlattened(std::span<const Input> inputs) {
  return Guarded([&] {
    std::vector<std::vector<Tensor>> outputs;
    for (Ort::Value& value : state_->Run(inputs)) Flatten(std::move(value), outputs.emplace_back());
    return outputs;
  });
}

absl::StatusOr<std::vector<double>> Session::Time(std::span<const Input> inputs, double seconds) {
  return Guarded([&] {
    std::vector<double> runs;
    while (runs.empty() || seconds > 0) {
      state_->Run(inputs, &runs.emplace_back());
      seconds -= runs.back();
    }
    return runs;
  });
}

absl::StatusOr<std::filesystem::path> Session::EndProfiling() {
  return Guarded([&] {
    return std::filesystem::path(
        state_->session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get());
  });
}

}  // namespace onnx_fuse::runner
