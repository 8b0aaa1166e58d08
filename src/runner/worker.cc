// onnx-fuse-worker LIBRARY: loads that ONNX Runtime, and runs one session at a time for its parent.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <optional>

#include "absl/strings/str_cat.h"
#include "onnxruntime_c_api.h"
#include "src/runner/channel.h"

namespace onnx_fuse::runner {
namespace {

constexpr uint32_t kApiVersion = 18;
const OrtApiBase* loaded = nullptr;

// Returns the runtime's version.
absl::StatusOr<std::string> LoadRuntime(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == nullptr) return absl::InvalidArgumentError(dlerror());
  const auto get_base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  if (get_base == nullptr) return absl::InvalidArgumentError(absl::StrCat(path, " is not ONNX Runtime"));
  loaded = get_base();
  if (loaded->GetApi(kApiVersion) != nullptr) return loaded->GetVersionString();
  return absl::InvalidArgumentError(
      absl::StrCat(path, " is ONNX Runtime ", loaded->GetVersionString(), ", and 1.18 or newer is needed"));
}

class Worker {
 public:
  explicit Worker(Channel& channel) : channel_(channel) {}

  void Answer(Request request) {
    switch (request) {
      case Request::kOpen:
        return channel_.Send(Open<std::filesystem::path>(Session::FromFile));
      case Request::kOpenBytes:
        return channel_.Send(Open<std::string>(Session::FromBytes));
      case Request::kRun:
        return channel_.Send(session_->RunFlattened(ReceiveInputs()));
      case Request::kTime: {
        const std::vector<Input> inputs = ReceiveInputs();
        return channel_.Send(session_->Time(inputs, channel_.Receive<double>()));
      }
      case Request::kEndProfiling:
        return channel_.Send(session_->EndProfiling());
      case Request::kClose:
        session_.reset();
        tensors_.clear();
        return channel_.Send(true);
    }
  }

 private:
  template <typename Source>
  absl::StatusOr<std::vector<std::string>> Open(const auto& make) {
    const auto model = channel_.Receive<Source>();
    const auto options = channel_.Receive<SessionOptions>();
    absl::StatusOr<Session> session = make(model, options);
    if (!session.ok()) return session.status();
    return session_.emplace(*std::move(session)).output_names();
  }

  std::vector<Input> ReceiveInputs() {
    tensors_.clear();
    std::vector<Input> inputs(channel_.Receive<size_t>());
    for (Input& input : inputs) {
      input = {channel_.Receive<std::string>(), tensors_.emplace_back(channel_.Receive<Tensor>()).View(),
               channel_.Receive<Container>()};
    }
    return inputs;
  }

  Channel& channel_;
  std::optional<Session> session_;
  std::deque<Tensor> tensors_;  // What the inputs borrow.
};

}  // namespace
}  // namespace onnx_fuse::runner

// Stands in for the runtime's entry point. Its C++ wrappers ask for the API of their own release, of which
// an older runtime has only the first part.
const OrtApiBase* ORT_API_CALL OrtGetApiBase() noexcept {
  using onnx_fuse::runner::loaded;
  static const OrtApiBase base = {
      [](uint32_t) noexcept { return loaded->GetApi(onnx_fuse::runner::kApiVersion); },
      loaded->GetVersionString};
  return &base;
}

int main(int argc, char** argv) try {
  namespace runner = onnx_fuse::runner;
  if (argc != 2) return 2;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A crash is an answer here, and should leave no core file.
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  // Fresh pages cost a third of a check's time, so each session takes over the memory of the last.
  constexpr int kMostIdleBytes = 1 << 30;
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, kMostIdleBytes);

  runner::Channel channel(runner::kWorkerSocket);
  const absl::StatusOr<std::string> version = runner::LoadRuntime(argv[1]);
  channel.Send(version);
  if (!version.ok()) return 1;
  runner::Session::WarmUp();
  for (runner::Worker worker(channel);;) worker.Answer(channel.Receive<runner::Request>());
} catch (const onnx_fuse::runner::Channel::Closed&) {
  _exit(0);
}
