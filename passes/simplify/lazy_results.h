#ifndef ONNX_FUSE_PASSES_SIMPLIFY_LAZY_RESULTS_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_LAZY_RESULTS_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// Folds nodes into tensors that are computed when the model is saved, so that no two are in memory at once.
class LazyResults {
 public:
  // The node reads only constants, and its outputs have static shapes. It stays if it fails when it runs.
  absl::Status Fold(Node& node);

  // Merges the new results with equal weights. The pass for duplicates does not compute tensors.
  void MergeEqual(const Model& model);

 private:
  // By name: the first and last element, which tell nearly all tensors apart.
  absl::flat_hash_map<std::string, std::string> ends_;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_LAZY_RESULTS_H_
