#ifndef ONNX_FUSE_PASSES_FUSE_FUNCTIONS_H_
#define ONNX_FUSE_PASSES_FUSE_FUNCTIONS_H_

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "passes/fuse/lower.h"

namespace onnx_fuse::fuse {

// The model's functions that fused nodes call: what runs where the ops library is not loaded.
class Functions {
 public:
  explicit Functions(Model& model);

  // The name of a function whose body is the region's own nodes, added unless an equal one exists. Unset if
  // all the names that the ops library registers are taken.
  std::optional<std::string> NameFor(const Region& region, const Lowered& lowered);

 private:
  Model& model_;
  absl::flat_hash_map<std::string, std::string> name_of_body_;
  int next_name_ = 0;
  int next_integer_name_ = 0;
};

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_FUNCTIONS_H_
