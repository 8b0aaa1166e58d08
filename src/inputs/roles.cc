#include "src/inputs/roles.h"

#include <algorithm>
#include <initializer_list>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "passes/simplify/match.h"
#include "src/analysis/nodes.h"
#include "src/inputs/feed.h"

namespace onnx_fuse::inputs {
namespace {

using Words = std::initializer_list<std::string_view>;

bool NameHas(const Value& value, Words words) {
  const std::vector<std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(value.name()), absl::ByAnyChar("_.:/- "));
  return std::ranges::find_first_of(parts, words) != parts.end();
}

// The table that this use indexes, and the axis. The table is null for any other use.
std::pair<const Value*, int64_t> IndexedTable(const Use& use) {
  const Node& node = *use.node;
  if (node.op_type() == "EmbedLayerNormalization" && use.index < 2) return {node.input(2 + 2 * use.index), 0};
  if (node.Is("RotaryEmbedding") && use.index == 3) return {node.input(1), 0};
  if (use.index != 1) return {};
  if (node.Is("RotaryEmbedding", kMicrosoftDomain)) return {node.input(2), 0};
  if (node.op_type() == "GatherBlockQuantized") return {node.input(0), node.Int("gather_axis", 0)};
  if (IsAnyOf(node, {"Gather", "GatherElements", "Scatter", "ScatterElements"}))
    return {node.input(0), node.Int("axis", 0)};
  if (IsAnyOf(node, {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"})) return {node.input(0), 1};
  // The indices address several axes, so no one size bounds them.
  if (IsAnyOf(node, {"GatherND", "ScatterND"})) return {node.input(0), INT32_MAX};
  return {};
}

struct Uses {
  int64_t table_size = 0;
  std::vector<const Value*> tables;
  bool only_arithmetic = true;
  bool added = false;
};

// Follows integers through whatever stays an integer, and other values through moves.
Uses FollowUses(const Value& input) {
  Uses found;
  absl::flat_hash_set<const Value*> seen = {&input};
  std::vector<const Value*> pending = {&input};
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const Use& use : value->uses()) {
      if (IsAnyOf(*use.node, {"Shape", "Size"})) continue;
      if (const auto [table, axis] = IndexedTable(use); table != nullptr) {
        // A table of unknown size is taken to have two rows.
        const int64_t size = ConstantDim(table, axis);
        const int64_t rows = size < 0 ? 2 : std::max<int64_t>(size, 1);
        found.tables.push_back(table);
        found.table_size = found.table_size == 0 ? rows : std::min(found.table_size, rows);
        continue;
      }
      const bool moves = MovesElements(use);
      const bool arithmetic = analysis::IsElementwise(*use.node) && !IsAnyOf(*use.node, {"Pow", "BitShift"});
      found.added |= use.node->Is("Add");
      found.only_arithmetic &= moves || arithmetic;
      for (const Value* output : use.node->outputs()) {
        if (output == nullptr) continue;
        const bool follow = IsInteger(input.element_type())
                                ? (moves || arithmetic) && IsInteger(output->element_type())
                                : moves;
        if (follow && seen.insert(output).second) pending.push_back(output);
      }
    }
  }
  return found;
}

Role RoleOf(const Value& input, const Uses& uses) {
  const bool is_integer = IsInteger(input.element_type());
  if (is_integer && input.rank() > 0 && NameHas(input, {"position", "positions", "pos"}))
    return Role::kPosition;
  if (is_integer && uses.table_size > 0) return Role::kIndex;
  if (input.rank() > 0 && NameHas(input, {"mask", "masks"})) {
    if (IsFloat(input.element_type()) && uses.added && input.rank() > 2) return Role::kAdditiveMask;
    return NameHas(input, {"pad", "padding"}) ? Role::kPaddingMask : Role::kMask;
  }
  if (input.rank() <= 1) {
    if (NameHas(input, {"cache"}) && input.element_type() == ElementType::kBool) return Role::kHasCache;
    if (NameHas(input, {"sr", "sample", "sampling"}) && is_integer) return Role::kSampleRate;
    if (NameHas(input, {"len", "lens", "length", "lengths"}) && is_integer) return Role::kLength;
    if (NameHas(input, {"scale", "scales", "speed", "temperature", "rate"})) return Role::kFactor;
  }
  const bool is_byte = BitWidth(input.element_type()) == 8;
  return is_integer && !is_byte && !uses.only_arithmetic ? Role::kCount : Role::kData;
}

// Sizes that are both dynamic may well be equal.
bool MayHaveSameShape(const Value& a, const Value& b) {
  return a.rank() > 0 && a.rank() == b.rank() &&
         std::ranges::equal(*a.shape(), *b.shape(), [](const Dim& x, const Dim& y) {
           return x == y || (!x.is_constant() && !y.is_constant());
         });
}

}  // namespace

int64_t ConstantDim(const Value* value, int64_t axis) {
  if (value == nullptr || value->rank() < std::max(axis + 1, -axis)) return -1;
  const Dim& dim = (*value->shape())[axis < 0 ? axis + value->rank() : axis];
  return dim.is_constant() ? dim.value() : -1;
}

bool MovesElements(const Use& use) {
  return use.node->Is("Concat") ||
         (use.index == 0 &&
          IsAnyOf(*use.node, {"Cast", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice",
                              "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}));
}

std::vector<Input> FindRoles(const Model& model) {
  std::vector<Input> inputs;
  for (const Value* value : RequiredInputs(model)) {
    const Uses uses = FollowUses(*value);
    inputs.emplace_back(value, RoleOf(*value, uses), uses.table_size, uses.tables);
  }
  // Whatever its name, an integer that comes with each token and indexes nothing is its mask.
  const auto tokens = std::ranges::find(inputs, Role::kIndex, &Input::role);
  if (tokens == inputs.end() || tokens->value->rank() < 2) return inputs;
  for (Input& input : inputs) {
    const bool unexplained = input.role == Role::kData || input.role == Role::kCount;
    if (unexplained && !IsFloat(input.value->element_type()) &&
        MayHaveSameShape(*input.value, *tokens->value)) {
      input.role = Role::kMask;
    }
  }
  return inputs;
}

}  // namespace onnx_fuse::inputs
