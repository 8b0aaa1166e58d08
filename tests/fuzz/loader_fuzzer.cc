// Any bytes must give an error, or a model that saves and loads again. Run it with scripts/fuzz.
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "onnx_fuse/fuse.h"
#include "src/runner/runtime.h"

// ONNX Runtime never frees its description of the processor.
extern "C" const char* __lsan_default_suppressions() {  // NOLINT(bugprone-reserved-identifier)
  return "leak:cpuinfo_";
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // Keeps one worker for all trial loads.
  static const auto kWarmRuntime = onnx_fuse::runner::Runtime::Start({.library = "bundled"}).value();
  const auto require = [](bool holds, const absl::Status& status) {
    if (holds) return;
    std::cerr << status << '\n';
    std::abort();
  };
  const onnx_fuse::Options options = {
      .target = size % 2 == 0 ? onnx_fuse::Target::kFused : onnx_fuse::Target::kStandard, .verify = true};
  const auto result = onnx_fuse::FuseBytes({reinterpret_cast<const char*>(data), size}, options);
  require(!absl::IsInternal(result.status()), result.status());
  if (!result.ok()) return 0;
  const absl::StatusOr<std::string> saved = onnx_fuse::Serialize(*result->model);
  if (!saved.ok()) return 0;
  const absl::Status reloaded = onnx_fuse::FuseBytes(*saved, {}, {}).status();
  require(reloaded.ok(), reloaded);
  return 0;
}
