#include "src/inputs/roles.h"

#include <algorithm>
#include <initializer_list>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "src/analysis/nodes.h"
#include "src/inputs/feed.h"

namespace onnx_fuse::inputs {
namespace {

using Words = std::initializer_list<std::string_view>;

bool IsAnyOf(const Node& node, Words op_types) { return std::ranges::count(op_types, node.op_type()) > 0; }

bool NameHas(const Value& value, Words words) {
  const std::vector<std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(value.name()), absl::ByAnyChar("_.:/- "));
  return std::ranges::find_first_of(parts, words) != parts.end();
}

// Whether the node's output is made of the elements of this input.
bool MovesElements(const Use& use) {
  return use.node->Is("Concat") ||
         (use.index == 0 &&
          IsAnyOf(*use.node, {"Cast", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice",
                              "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}));
}

// The size of a table along `axis`. One of unknown size is taken to have two rows.
int64_t Rows(const Value* table, int64_t axis) {
  if (table != nullptr && axis < 0) axis += table->rank();
  if (table == nullptr || axis < 0 || axis >= table->rank() || !(*table->shape())[axis].is_constant())
    return 2;
  return std::max<int64_t>(1, (*table->shape())[axis].value());
}

int64_t FusedTableSize(const Use& use) {
  const std::optional<program::Program> code = analysis::ProgramOf(*use.node);
  if (!code) return 0;
  for (const auto& [table, indices] : analysis::GatheredInputs(*code)) {
    if (indices == use.index) return Rows(use.node->input(table), 0);
  }
  return 0;
}

// The rows of the table that this use indexes, or 0.
int64_t TableSize(const Use& use) {
  const Node& node = *use.node;
  if (node.op_type() == "EmbedLayerNormalization" && use.index < 2)
    return Rows(node.input(2 + 2 * use.index), 0);
  if (analysis::IsFused(node)) return FusedTableSize(use);
  if (use.index != 1) return 0;
  if (IsAnyOf(node, {"Gather", "GatherBlockQuantized", "GatherElements", "Scatter", "ScatterElements"})) {
    return Rows(node.input(0), node.Int("axis", 0));
  }
  if (IsAnyOf(node, {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"})) return Rows(node.input(0), 1);
  return IsAnyOf(node, {"GatherND", "ScatterND"}) ? 2 : 0;
}

struct Uses {
  int64_t table_size = 0;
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
      if (const int64_t rows = TableSize(use); rows > 0) {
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

std::vector<Input> FindRoles(const Model& model) {
  std::vector<Input> inputs;
  for (const Value* value : RequiredInputs(model)) {
    const Uses uses = FollowUses(*value);
    inputs.emplace_back(value, RoleOf(*value, uses), uses.table_size);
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
