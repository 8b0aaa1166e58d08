// ONNX Runtime in other processes, so that its crash is an error like any other, and any release can be used.
#ifndef ONNX_FUSE_SRC_RUNNER_RUNTIME_H_
#define ONNX_FUSE_SRC_RUNNER_RUNTIME_H_

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/runtime_options.h"
#include "src/runner/session.h"

namespace onnx_fuse::runner {

enum class Request;
class WorkerPool;
class WorkerProcess;

// Has the methods of a Session. They fail with Aborted if the runtime crashes, and from then on.
class RemoteSession {
 public:
  RemoteSession(RemoteSession&&) noexcept = default;
  RemoteSession& operator=(RemoteSession&&) noexcept = default;

  const std::vector<std::string>& output_names() const { return output_names_; }
  absl::StatusOr<std::vector<std::vector<Tensor>>> RunFlattened(std::span<const Input> inputs);
  absl::StatusOr<std::vector<double>> Time(std::span<const Input> inputs, double seconds);
  absl::StatusOr<std::filesystem::path> EndProfiling();

 private:
  friend class Runtime;
  RemoteSession() = default;

  std::shared_ptr<WorkerProcess> worker_;  // Goes back to its pool when it is released.
  std::vector<std::string> output_names_;
};

// It is for one thread, which must outlive it. Those of one thread and library share their idle workers.
class Runtime {
 public:
  static absl::StatusOr<Runtime> Start(const RuntimeOptions& options);

  const std::string& version() const { return version_; }  // Such as "1.24.2".

  absl::StatusOr<RemoteSession> Open(const std::filesystem::path& model, SessionOptions options) const;
  absl::StatusOr<RemoteSession> OpenBytes(std::string_view model, SessionOptions options) const;

 private:
  absl::StatusOr<RemoteSession> OpenBy(Request request, std::string_view model, SessionOptions options) const;

  std::shared_ptr<WorkerPool> pool_;
  std::vector<std::filesystem::path> custom_ops_;
  std::string version_;
};

}  // namespace onnx_fuse::runner

#endif  // ONNX_FUSE_SRC_RUNNER_RUNTIME_H_
