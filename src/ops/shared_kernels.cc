#include "src/ops/shared_kernels.h"

#include <pthread.h>

#include <map>
#include <string>

namespace onnx_fuse::ops {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<const engine::Machine*, std::string>, std::weak_ptr<engine::Kernel>> kernels;
};

// A forked child starts afresh, since a thread that it lacks may hold any of the parent's locks.
Registry* registry = [] {
  pthread_atfork(nullptr, nullptr, [] { registry = new Registry; });
  return new Registry;
}();

}  // namespace

std::shared_ptr<engine::Kernel> SharedKernel(const program::Program& program) {
  const engine::Machine& machine = engine::ThisMachine();
  const std::scoped_lock lock(registry->mutex);
  std::erase_if(registry->kernels, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<engine::Kernel>& known = registry->kernels[{&machine, Print(program)}];
  std::shared_ptr<engine::Kernel> kernel = known.lock();
  if (kernel == nullptr) known = kernel = std::make_shared<engine::Kernel>(program, machine);
  return kernel;
}

}  // namespace onnx_fuse::ops
