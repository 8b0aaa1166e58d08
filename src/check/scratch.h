#ifndef ONNX_FUSE_SRC_CHECK_SCRATCH_H_
#define ONNX_FUSE_SRC_CHECK_SCRATCH_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "src/io/load.h"
#include "src/io/staging.h"

namespace onnx_fuse::check {

// A folder under the system's temporary one, which goes with the object or on Ctrl-C.
class ScratchFolder {
 public:
  absl::StatusOr<std::filesystem::path> Make();

 private:
  std::unique_ptr<Staging> staging_;
};

// Writes changed copies of one model. They share a file of its large weights, which ONNX Runtime maps, so
// that a copy costs little whatever the model's size.
class Variants {
 public:
  // Takes `variant` apart. Its file lasts until the next call.
  absl::StatusOr<std::filesystem::path> Write(const ModelFile& model, ModelFile& variant);

 private:
  absl::Status WriteWeights(const ModelFile& model);

  ScratchFolder scratch_;
  std::filesystem::path folder_;
  std::map<std::pair<const char*, size_t>, int64_t> offsets_;  // By where the model holds the bytes.
};

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_SCRATCH_H_
