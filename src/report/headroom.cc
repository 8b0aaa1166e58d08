#include "src/report/headroom.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "src/analysis/weights.h"
#include "src/inputs/decoder.h"

namespace onnx_fuse::report {
namespace {

// A core multiplies about this many floats while it moves one byte.
constexpr double kMultiplicationsPerByte = 2.5;
// Smaller weights stay as they are at any precision.
constexpr int64_t kFewestElements = 1024;

// For each original node, the node that stands for it and reads the largest float32 constant.
struct Reader {
  const Node* node = nullptr;
  int64_t elements = 0;
};

absl::flat_hash_map<std::string, Reader> FindFloatReaders(const Model& model) {
  absl::flat_hash_map<std::string, Reader> readers;
  model.ForEachNode([&](const Node& node) {
    int64_t largest = 0;
    for (const Value* input : node.inputs()) {
      if (input != nullptr && input->constant() != nullptr && input->element_type() == ElementType::kFloat32)
        largest = std::max(largest, input->constant()->size());
    }
    if (largest < kFewestElements) return;
    for (const std::string& origin : node.origins()) {
      if (largest > readers[origin].elements) readers[origin] = {&node, largest};
    }
  });
  return readers;
}

}  // namespace

Report::Headroom MeasureHeadroom(const FuseResult& result, const Report& report) {
  const auto size_of = [&](std::string_view name) {
    const auto found = report.dims.find(std::string(name));
    return found == report.dims.end() ? 1 : found->second;
  };
  const absl::flat_hash_map<std::string, Reader> readers = FindFloatReaders(*result.model);
  Report::Headroom room;
  absl::flat_hash_set<const Tensor*> counted;
  double all_work = kMultiplicationsPerByte * report.after.traffic_bytes;
  double product_work = 0;
  result.original->ForEachNode([&](const Node& node) {
    const double multiplications = analysis::Multiplications(node, size_of);
    all_work += multiplications;
    const Tensor* weight = analysis::WeightOf(node);
    if (weight == nullptr || weight->size() < kFewestElements) return;
    const auto reader = readers.find(node.name());
    if (reader == readers.end() || reader->second.elements < weight->size()) return;
    const bool is_filter = node.op_type().starts_with("Conv");
    if (counted.insert(weight).second)
      (is_filter ? room.filter_bytes : room.matrix_bytes) += weight->byte_size();
    if (is_filter || node.Is("Gather")) return;
    product_work += multiplications + kMultiplicationsPerByte * weight->byte_size();
    room.product_nodes.insert(reader->second.node->name());
  });
  room.product_share = product_work > 0 ? std::min(1.0, product_work / all_work) : 0;
  room.generates_tokens = product_work > 0 && inputs::GeneratesTokens(*result.original);
  return room;
}

}  // namespace onnx_fuse::report
