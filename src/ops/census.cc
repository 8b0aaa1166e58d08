#include "src/ops/census.h"

#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <vector>

#include "onnx_fuse/version.h"
#include "src/engine/machine/machine.h"

namespace onnx_fuse::ops {
namespace {

struct Count {
  const void* session;
  int64_t nodes;
};

struct Census {
  std::mutex mutex;
  std::vector<Count> counts;
};

// A forked child keeps its parent's sessions, so no other thread may hold the lock at the fork.
Census* const census = [] {
  const auto unlock = [] { census->mutex.unlock(); };
  pthread_atfork([] { census->mutex.lock(); }, unlock, unlock);
  return new Census;
}();

const char* InstructionSet() {
  static const auto* const name = new std::string(engine::ThisMachine().name);
  return name->c_str();
}

void AnnounceSession() {
  const char* verbose = std::getenv("ONNX_FUSE_VERBOSE");
  if (verbose == nullptr || verbose != std::string_view("1")) return;
  std::fprintf(stderr, "onnx-fuse %s: a new session runs its fused nodes on %s\n", kVersion,
               InstructionSet());
}

}  // namespace

CensusEntry::CensusEntry(const void* session) : session_(session) {
  const std::scoped_lock lock(census->mutex);
  const auto count = std::ranges::find(census->counts, session, &Count::session);
  if (count != census->counts.end()) {
    ++count->nodes;
    return;
  }
  AnnounceSession();
  census->counts.push_back({session, 1});
}

CensusEntry::~CensusEntry() {
  const std::scoped_lock lock(census->mutex);
  const auto count = std::ranges::find(census->counts, session_, &Count::session);
  if (--count->nodes == 0) census->counts.erase(count);
}

}  // namespace onnx_fuse::ops

const char* OnnxFuseInstructionSet() try {
  return onnx_fuse::ops::InstructionSet();
} catch (const std::exception&) {
  return nullptr;
}

size_t OnnxFuseSessions(int64_t* nodes, size_t capacity) {
  using onnx_fuse::ops::census;
  const std::scoped_lock lock(census->mutex);
  for (size_t i = 0; i < std::min(capacity, census->counts.size()); ++i) nodes[i] = census->counts[i].nodes;
  return census->counts.size();
}
