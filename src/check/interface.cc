#include "src/check/interface.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "fmt/format.h"
#include "onnx/onnx_pb.h"
#include "src/analysis/nodes.h"
#include "src/ir/editor.h"
#include "src/ir/type.h"

namespace onnx_fuse::check {
namespace {

using Values = std::vector<Value*>;

Type DeclaredType(const Value& value) {
  return !value.is_input() && Editor::Declared(value) ? InputType(Editor::Declared(value)->type())
                                                      : value.type();
}

class Differ {
 public:
  Differ(const Model& original, const CheckOptions& options) : options_(options) {
    for (const Value* input : original.graph().inputs()) {
      const auto pin = options.input_shapes.find(input->name());
      if (pin == options.input_shapes.end() || pin->second.size() != input->rank()) continue;
      for (int axis = 0; axis < input->rank(); ++axis) {
        if (pin->second[axis] >= 0) pinned_dims_[(*input->shape())[axis]] = pin->second[axis];
      }
    }
  }

  void CompareLists(const Values& before, const Values& after, bool is_input) {
    const std::string_view side = is_input ? "input" : "output";
    const bool pruned = !options_.outputs.empty();
    absl::flat_hash_map<std::string_view, size_t> positions;
    for (size_t i = 0; i < after.size(); ++i) positions.try_emplace(after[i]->name(), i);

    std::vector<size_t> order;
    for (const Value* old_value : before) {
      const auto found = positions.find(old_value->name());
      if (found != positions.end()) {
        if (std::ranges::count(order, found->second) == 0) order.push_back(found->second);
        CompareValues(*old_value, *after[found->second], is_input);
      } else if (options_.freeze_initializers && old_value->default_value() != nullptr) {
        continue;
      } else if (!pruned || (!is_input && std::ranges::count(options_.outputs, old_value->name()) > 0)) {
        changes.push_back(fmt::format("{}{} '{}' is gone",
                                      old_value->default_value() ? "the overridable " : "", side,
                                      old_value->name()));
      }
    }
    if (!std::ranges::is_sorted(order) && (is_input || !pruned)) {
      changes.push_back(fmt::format("the {}s are in another order", side));
    }
    for (const Value* old_value : before) positions.erase(old_value->name());
    for (const Value* value : after) {
      const bool harmless = is_input ? value->default_value() != nullptr
                                     : std::ranges::count(options_.outputs, value->name()) > 0;
      if (positions.contains(value->name()) && !harmless)
        changes.push_back(fmt::format("{} '{}' is new", side, value->name()));
    }
  }

  std::vector<std::string> changes;

 private:
  void CompareValues(const Value& before, const Value& after, bool is_input) {
    const Type old_type = DeclaredType(before);
    const Type new_type = DeclaredType(after);
    const bool gains_rank = !old_type.shape && options_.input_shapes.contains(before.name());
    // The original may declare an output otherwise than its graph computes it.
    const bool is_corrected = !is_input && before.shape() && ShapeFits(before.type(), new_type, false);
    const bool both_typed =
        old_type.element != ElementType::kUnknown && new_type.element != ElementType::kUnknown;
    if ((both_typed && old_type.element != new_type.element) ||
        (!gains_rank && !is_corrected && !ShapeFits(old_type, new_type, is_input))) {
      changes.push_back(fmt::format("{} '{}' was {} and is {}", is_input ? "input" : "output", before.name(),
                                    analysis::TypeText(old_type), analysis::TypeText(new_type)));
    }
    if (is_input && before.default_value() != nullptr && after.default_value() == nullptr) {
      changes.push_back(fmt::format("input '{}' has lost its default", before.name()));
    }
  }

  // An input must take all that it took before. An output may be declared more or less exactly.
  bool ShapeFits(const Type& before, const Type& after, bool is_input) const {
    if (!after.shape) return true;
    if (!before.shape) return !is_input;
    // Exporters also write an empty shape for an output whose shape they do not know.
    if (!is_input && (before.shape->empty() || after.shape->empty())) return true;
    return std::ranges::equal(*before.shape, *after.shape, [&](const Dim& old_dim, const Dim& new_dim) {
      if (!new_dim.is_constant() || old_dim == new_dim) return true;
      if (!is_input) return !old_dim.is_constant();
      const auto pin = pinned_dims_.find(old_dim);
      return pin != pinned_dims_.end() && new_dim == pin->second;
    });
  }

  const CheckOptions& options_;
  absl::flat_hash_map<Dim, int64_t> pinned_dims_;
};

}  // namespace

std::vector<std::string> InterfaceChanges(const Model& original, const Model& candidate,
                                          const CheckOptions& options) {
  Differ differ(original, options);
  differ.CompareLists(original.graph().inputs(), candidate.graph().inputs(), true);
  differ.CompareLists(original.graph().outputs(), candidate.graph().outputs(), false);
  return std::move(differ.changes);
}

}  // namespace onnx_fuse::check
