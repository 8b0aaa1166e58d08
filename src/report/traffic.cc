#include "src/report/traffic.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "src/analysis/nodes.h"

namespace onnx_fuse::report {
namespace {

constexpr int64_t kDefaultLength = 128;

double ByteSize(const Value* value, const DimValues& dims) {
  if (value == nullptr || !value->shape()) return 0;
  const auto lookup = [&](std::string_view name) {
    const auto it = dims.find(std::string(name));
    return it == dims.end() ? 1 : it->second;
  };
  double bytes = BitWidth(value->element_type()) / 8.0;
  for (const Dim& dim : *value->shape()) {
    bytes *= dim.is_constant() ? dim.value() : std::max(0.0, dim.Evaluate(lookup));
  }
  return std::min(bytes, 1e30);  // Sums stay finite, as JSON needs.
}

bool MovesNoData(const Node& node) {
  static const auto* const kOps = new absl::flat_hash_set<std::string_view>{
      "Constant", "Dropout", "Flatten", "Identity", "If",      "Loop",
      "Reshape",  "Scan",    "Shape",   "Size",     "Squeeze", "Unsqueeze"};
  return node.domain().empty() && kOps->contains(node.op_type());
}

// The inputs of which a node reads no more than it writes, such as an embedding table.
absl::flat_hash_set<const Value*> PartlyReadInputs(const Node& node) {
  if (node.Is("Gather") || node.Is("GatherND") || node.Is("GatherElements") || node.Is("Slice")) {
    return {node.input(0)};
  }
  absl::flat_hash_set<const Value*> inputs;
  if (const std::optional<program::Program> code = analysis::ProgramOf(node)) {
    for (const auto& [table, indices] : analysis::GatheredInputs(*code)) inputs.insert(node.input(table));
  }
  return inputs;
}

}  // namespace

absl::StatusOr<DimValues> ChooseDims(const Model& original, const Model& optimized, const DimValues& given) {
  absl::flat_hash_map<std::string_view, const Value*> optimized_inputs;
  for (const Value* input : optimized.graph().inputs()) optimized_inputs[input->name()] = input;

  DimValues dims;
  for (const Value* input : original.graph().inputs()) {
    const Value* now = optimized_inputs[input->name()];
    for (int axis = 0; axis < input->rank(); ++axis) {
      const Dim& dim = (*input->shape())[axis];
      if (dim.is_constant() || dim.HasUnknown()) continue;
      dims.try_emplace(dim.ToString(), axis == 0 && input->rank() > 1 ? 1 : kDefaultLength);
      if (now != nullptr && now->rank() == input->rank() && (*now->shape())[axis].is_constant()) {
        dims[dim.ToString()] = (*now->shape())[axis].value();
      }
    }
  }
  for (const auto& [name, value] : given) {
    if (!dims.contains(name)) {
      return absl::InvalidArgumentError(absl::StrCat("no input has a dimension named '", name, "'"));
    }
    dims[name] = value;
  }
  return dims;
}

double Traffic(const Node& node, const DimValues& dims) {
  if (MovesNoData(node)) return 0;
  double written = 0;
  for (const Value* output : node.outputs()) written += ByteSize(output, dims);

  const absl::flat_hash_set<const Value*> partly_read = PartlyReadInputs(node);
  absl::flat_hash_set<const Value*> seen;
  double read = 0;
  for (const Value* input : node.inputs()) {
    if (!seen.insert(input).second) continue;
    const double bytes = ByteSize(input, dims);
    read += partly_read.contains(input) ? std::min(bytes, written) : bytes;
  }
  return read + written;
}

bool HasKnownSize(const Value& value) {
  return value.shape() && std::ranges::none_of(*value.shape(), &Dim::HasUnknown);
}

}  // namespace onnx_fuse::report
