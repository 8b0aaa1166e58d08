#ifndef ONNX_FUSE_INCLUDE_ONNX_FUSE_OPTIONS_H_
#define ONNX_FUSE_INCLUDE_ONNX_FUSE_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace onnx_fuse {

enum class Target {
  kFused,     // Fused nodes, for ONNX Runtime.
  kStandard,  // Standard operators only, for any runtime.
};

// docs/precision.md says what each does.
enum class Precision { kFloat32, kBfloat16, kFloat16, kInt8, kInt4 };

struct Options {
  Target target = Target::kFused;
  Precision precision = Precision::kFloat32;
  bool fuse_all = false;  // Fuse whatever is legal, whether or not it gains.

  std::map<std::string, std::vector<int64_t>> input_shapes;  // A size of -1 leaves that axis as it is.
  std::vector<std::string> outputs;                          // Keep only these. Empty keeps all.
  int opset = 0;                                             // Convert to this. 0 keeps the model's.

  std::vector<std::string> passes;  // Run only these, in the pipeline's order. Empty runs all.
  std::vector<std::string> skip;
  std::vector<std::string> print_ir_after;
  bool print_ir_after_all = false;
  bool debug = false;   // Trace every match that was tried.
  bool verify = false;  // Check the IR after each pass.

  std::function<void(std::string_view text)> log;       // Takes traces and printed IR.
  std::function<void(std::string_view step)> progress;  // Called as each step starts.

  std::vector<std::string> keep_float;  // Nodes that `precision` spares, by name or with * and ?.

  bool freeze_initializers = false;  // Inputs that have an initializer become constants.
  bool require_library = false;      // The saved model does not load without the ops library.
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_INCLUDE_ONNX_FUSE_OPTIONS_H_
