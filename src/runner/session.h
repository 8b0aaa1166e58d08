#ifndef ONNX_FUSE_SRC_RUNNER_SESSION_H_
#define ONNX_FUSE_SRC_RUNNER_SESSION_H_

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "src/runner/tensor.h"

namespace onnx_fuse::runner {

struct SessionOptions {
  bool optimize = false;                          // All of ONNX Runtime's graph optimizations, or none.
  int threads = 1;                                // 0 is ONNX Runtime's default, one per physical core.
  std::filesystem::path ops_library;              // A custom-op library to register.
  std::filesystem::path profile_prefix;           // Turns profiling on; see Session::EndProfiling.
  std::filesystem::path data_folder;              // Where a model given as bytes keeps its external data.
  std::vector<std::filesystem::path> custom_ops;  // Further libraries to register.
  std::filesystem::path optimized_model;          // Where to save the graph that is run.
  bool reuses_memory = true;                      // Planning that takes quadratic time.
};

enum class Container { kNone, kSequence, kMap };

// A sequence is a run of inputs of one name. A map is two: its keys, and then its values.
struct Input {
  std::string name;
  TensorView tensor;  // Read in place during the run.
  Container container = Container::kNone;
};

// An ONNX Runtime session on the CPU. It logs nothing: every failure is a status.
class Session {
 public:
  static absl::StatusOr<Session> FromFile(const std::filesystem::path& model,
                                          const SessionOptions& options = {});
  // `model` is a serialized ModelProto, needed only during the call.
  static absl::StatusOr<Session> FromBytes(std::string_view model, const SessionOptions& options = {});

  // Does ahead of time what would slow the first session.
  static void WarmUp();

  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const std::vector<std::string>& output_names() const;

  // One tensor per model output. Fails if an output is a sequence, a map or an empty optional.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Input> inputs = {});

  // The tensors within each model output: a sequence's elements, a map's keys and then its values.
  absl::StatusOr<std::vector<std::vector<Tensor>>> RunFlattened(std::span<const Input> inputs);

  // The seconds that each run takes, of as many as fill `seconds`, and at least one.
  absl::StatusOr<std::vector<double>> Time(std::span<const Input> inputs, double seconds);

  // Stops profiling and returns the JSON trace that ONNX Runtime wrote.
  absl::StatusOr<std::filesystem::path> EndProfiling();

 private:
  struct State;
  explicit Session(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace onnx_fuse::runner

#endif  // ONNX_FUSE_SRC_RUNNER_SESSION_H_
