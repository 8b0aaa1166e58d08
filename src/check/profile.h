#ifndef ONNX_FUSE_SRC_CHECK_PROFILE_H_
#define ONNX_FUSE_SRC_CHECK_PROFILE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse::check {

struct OpTotal {
  double seconds = 0;
  int64_t calls = 0;
};

// The mean cost per run of each kind of op in a trace of ONNX Runtime's profiler. The first run is left out.
// Fused nodes go by the kind of their program in `model`.
absl::StatusOr<std::map<std::string, OpTotal>> ReadProfile(const std::filesystem::path& trace,
                                                           const Model& model);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_PROFILE_H_
