// For tests that parse a few lines of ONNX text, run passes and look at the result.
#ifndef ONNX_FUSE_TESTS_SUPPORT_MODELS_H_
#define ONNX_FUSE_TESTS_SUPPORT_MODELS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_fuse/fuse.h"

namespace onnx_fuse::testing {

// All of these throw, and so fail the test, if a step that should succeed does not.

// Serializes ONNX text. Text that starts with the graph gets IR version 10, `opset` and com.microsoft.
// An initializer that is written `= {}` gets seeded values: floats in [0.5, 1.5] with mixed signs.
std::string ModelBytes(std::string_view text, int opset = 17);
std::unique_ptr<Model> Parse(std::string_view text, int opset = 17);

struct Trial {
  Options options;
  int opset = 17;
  // The models are compared once for each entry. A symbol that is not listed is 2, 3, 4... in order.
  std::vector<std::map<std::string, int64_t>> sizes = {{}};
  std::map<std::string, Tensor> inputs;  // The others are seeded: floats in [-2, 2], integers in [0, 3].
  double tolerance = 1e-5;               // Of the largest magnitude in each output.
  std::filesystem::path ops_library;     // If set, the result runs with it as well as without.
};

// Runs the pipeline with the IR verified after each pass. Expects the result to pass ONNX's full check, and
// to give the original's outputs in ONNX Runtime.
FuseResult Optimize(std::string_view text, const Trial& trial = {},
                    const Pipeline& pipeline = DefaultPipeline());
// Optimize, which also expects the same bytes from a second try, and from a run on the result.
FuseResult OptimizeRepeatably(std::string_view text, const Trial& trial);
void ExpectSameOutputs(std::string_view original_bytes, const Model& candidate, const Trial& trial = {});

// The op types in order, with subgraphs in brackets: "Add If[Relu][Neg]".
std::string Ops(const Graph& graph);
inline std::string Ops(const FuseResult& result) { return Ops(result.model->graph()); }

Value& FindValue(const Model& model, std::string_view name);

}  // namespace onnx_fuse::testing

#endif  // ONNX_FUSE_TESTS_SUPPORT_MODELS_H_
