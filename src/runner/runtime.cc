#include "src/runner/runtime.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "onnxruntime_c_api.h"
#include "src/io/installation.h"
#include "src/runner/channel.h"

namespace onnx_fuse::runner {

namespace fs = std::filesystem;

class WorkerProcess {
 public:
  WorkerProcess() = default;
  WorkerProcess(const WorkerProcess&) = delete;
  ~WorkerProcess() {
    Stop();
    close(socket_);
  }

  absl::Status Start(const fs::path& library) {
    const fs::path program = InstallationRoot() / "lib/onnx_fuse/onnx-fuse-worker";
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return CannotStart(program, errno);
    socket_ = ends[0];
    // With glibc 2.28, a descriptor that is duplicated onto itself still closes at exec.
    const int theirs = fcntl(ends[1], F_DUPFD_CLOEXEC, kWorkerSocket + 1);
    close(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, kWorkerSocket);
    // What a runtime prints may hold names from the model, unescaped.
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_WRONLY, 0);
    const char* arguments[] = {program.c_str(), library.c_str(), nullptr};
    const int error =
        posix_spawn(&id_, program.c_str(), &actions, nullptr, const_cast<char**>(arguments), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(theirs);
    if (error != 0) return CannotStart(program, error);
    ABSL_ASSIGN_OR_RETURN(version_, Ask<std::string>([](Channel&) {}));
    return absl::OkStatus();
  }

  const std::string& version() const { return version_; }

  // Sends a request, and returns the answer.
  template <typename T, typename Send>
  absl::StatusOr<T> Ask(Send send) try {
    Channel channel(socket_);
    send(channel);
    return channel.Receive<absl::StatusOr<T>>();
  } catch (const Channel::Closed&) {
    const int status = Stop();
    return absl::AbortedError(absl::StrCat(
        "ONNX Runtime crashed (",
        WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : absl::StrCat("exit code ", WEXITSTATUS(status)),
        ")"));
  }

  // Returns whether the process can take another session.
  bool CloseSession() const try {
    Channel channel(socket_);
    channel.Send(Request::kClose);
    return channel.Receive<bool>();
  } catch (const Channel::Closed&) {
    return false;
  }

 private:
  static absl::Status CannotStart(const fs::path& program, int error) {
    return absl::UnavailableError(absl::StrCat("cannot start ", program.string(), ": ", strerror(error)));
  }

  // Returns how the process ended. One that is already dying keeps its own cause.
  int Stop() {
    if (id_ > 0) {
      kill(id_, SIGKILL);
      waitpid(std::exchange(id_, 0), &status_, 0);
    }
    return status_;
  }

  pid_t id_ = 0;
  int status_ = 0;
  int socket_ = -1;
  std::string version_;
};

// Keeps idle workers, since starting a runtime takes longer than most small sessions.
class WorkerPool : public std::enable_shared_from_this<WorkerPool> {
 public:
  explicit WorkerPool(fs::path library) : library_(std::move(library)) {}

  absl::StatusOr<std::shared_ptr<WorkerProcess>> Take() {
    if (idle_.empty()) {
      auto started = std::make_unique<WorkerProcess>();
      ABSL_RETURN_IF_ERROR(started->Start(library_));
      idle_.push_back(std::move(started));
    }
    WorkerProcess* worker = idle_.back().release();
    idle_.pop_back();
    return std::shared_ptr<WorkerProcess>(worker, [pool = shared_from_this()](WorkerProcess* released) {
      std::unique_ptr<WorkerProcess> owned(released);
      if (owned->CloseSession()) pool->idle_.push_back(std::move(owned));
    });
  }

 private:
  fs::path library_;
  std::vector<std::unique_ptr<WorkerProcess>> idle_;
};

namespace {

fs::path BundledLibrary() {
  Dl_info info = {};
  dladdr(OrtGetApiBase(), &info);
  return info.dli_fname;
}

absl::StatusOr<fs::path> Existing(const fs::path& path) {
  std::error_code error;
  fs::path found = fs::canonical(path, error);
  if (error) return absl::NotFoundError(absl::StrCat(path.string(), ": ", error.message()));
  return found;
}

absl::StatusOr<fs::path> FindLibrary(fs::path given) {
  if (const char* preset = std::getenv("ONNX_FUSE_RUNTIME"); given.empty() && preset != nullptr)
    given = preset;
  if (given.empty() || given == "bundled") return BundledLibrary();
  std::error_code ignored;
  if (!fs::is_directory(given, ignored)) return Existing(given);
  // The layouts of a release archive, a conda environment and the Python package.
  for (const char* folder : {".", "lib", "capi"}) {
    for (const fs::path& file : fs::directory_iterator(given / folder, ignored)) {
      if (file.filename().native().starts_with("libonnxruntime.so")) return Existing(file);
    }
  }
  return absl::NotFoundError(given.string() + ": holds no libonnxruntime.so");
}

std::shared_ptr<WorkerPool> PoolFor(const fs::path& library) {
  // By process too, since a forked child must not talk to its parent's workers.
  thread_local std::map<std::pair<pid_t, fs::path>, std::weak_ptr<WorkerPool>> pools;
  std::weak_ptr<WorkerPool>& known = pools[{getpid(), library}];
  std::shared_ptr<WorkerPool> pool = known.lock();
  if (pool == nullptr) known = pool = std::make_shared<WorkerPool>(library);
  return pool;
}

void SendInputs(Channel& channel, Request request, std::span<const Input> inputs) {
  channel.Send(request, inputs.size());
  for (const Input& input : inputs) channel.Send(input.name, input.tensor, input.container);
}

}  // namespace

absl::StatusOr<std::vector<std::vector<Tensor>>> RemoteSession::RunFlattened(std::span<const Input> inputs) {
  return worker_->Ask<std::vector<std::vector<Tensor>>>(
      [&](Channel& channel) { SendInputs(channel, Request::kRun, inputs); });
}

absl::StatusOr<std::vector<double>> RemoteSession::Time(std::span<const Input> inputs, double seconds) {
  return worker_->Ask<std::vector<double>>([&](Channel& channel) {
    SendInputs(channel, Request::kTime, inputs);
    channel.Send(seconds);
  });
}

absl::StatusOr<fs::path> RemoteSession::EndProfiling() {
  return worker_->Ask<fs::path>([](Channel& channel) { channel.Send(Request::kEndProfiling); });
}

absl::StatusOr<Runtime> Runtime::Start(const RuntimeOptions& options) {
  Runtime runtime;
  for (const fs::path& library : options.custom_ops) {
    ABSL_ASSIGN_OR_RETURN(runtime.custom_ops_.emplace_back(), Existing(library));
  }
  ABSL_ASSIGN_OR_RETURN(const fs::path library, FindLibrary(options.library));
  runtime.pool_ = PoolFor(library);
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<WorkerProcess> worker, runtime.pool_->Take());
  runtime.version_ = worker->version();
  return runtime;
}

absl::StatusOr<RemoteSession> Runtime::Open(const fs::path& model, SessionOptions options) const {
  return OpenBy(Request::kOpen, model.native(), std::move(options));
}

absl::StatusOr<RemoteSession> Runtime::OpenBytes(std::string_view model, SessionOptions options) const {
  return OpenBy(Request::kOpenBytes, model, std::move(options));
}

absl::StatusOr<RemoteSession> Runtime::OpenBy(Request request, std::string_view model,
                                              SessionOptions options) const {
  options.custom_ops = custom_ops_;
  RemoteSession session;
  ABSL_ASSIGN_OR_RETURN(session.worker_, pool_->Take());
  ABSL_ASSIGN_OR_RETURN(session.output_names_,
                        session.worker_->Ask<std::vector<std::string>>(
                            [&](Channel& channel) { channel.Send(request, model, options); }));
  return session;
}

}  // namespace onnx_fuse::runner
