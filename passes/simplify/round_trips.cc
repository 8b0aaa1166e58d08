// Transpose(Relu(Transpose(x) + c))   becomes   Relu(x + c'), where the two Transposes cancel.
// The same for two reshapes, and for any elementwise nodes between them.
#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/growth.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"
#include "src/ir/operands.h"

namespace onnx_fuse {
namespace {

constexpr size_t kMaxRegionNodes = 64;

// Moves the view `exit` up through the elementwise nodes before it, until it meets its inverse.
class RoundTrip {
 public:
  explicit RoundTrip(Node& exit)
      : exit_(exit),
        inside_(*exit.input(0)->shape()),
        outside_(*exit.output()->shape()),
        perm_(exit.Is("Transpose") ? Permutation(exit) : std::nullopt),
        rewriter_(exit) {}

  bool Match() {
    bool cancels = false;
    absl::flat_hash_set<const Node*> members = {&exit_};
    for (std::vector<Value*> pending = {exit_.input(0)}; !pending.empty();) {
      Value* value = pending.back();
      pending.pop_back();
      if (value == nullptr || IsUnaffected(*value)) continue;
      if (IsMovableConstant(*value)) {
        if (value->sole_consumer() == nullptr) copied_bytes_ += value->constant()->byte_size();
        continue;
      }
      Node* node = value->producer();
      if (node == nullptr || value->shape() != inside_) return false;
      if (IsInverse(*node)) {
        cancels = true;
      } else if (!IsElementwise(*node) || &node->graph() != &exit_.graph() ||
                 region_.size() == kMaxRegionNodes) {
        return false;
      } else if (members.insert(node).second) {
        region_.push_back(node);
        pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
      }
    }
    return cancels && !region_.empty() && std::ranges::all_of(region_, [&](const Node* node) {
             return !node->output()->is_output() &&
                    std::ranges::all_of(node->output()->uses(),
                                        [&](const Use& use) { return members.contains(use.node); });
           });
  }

  int64_t copied_bytes() const { return copied_bytes_; }

  void Apply() { Rewriter::Replace(exit_.output(), Moved(exit_.input(0))); }

 private:
  bool IsInverse(const Node& node) const {
    if (!perm_) return IsReshape(&node) && node.input(0)->shape() == outside_;
    const auto first = node.Is("Transpose") ? Permutation(node) : std::nullopt;
    int64_t next = 0;
    return first && std::ranges::all_of(*perm_, [&](int64_t axis) { return (*first)[axis] == next++; });
  }

  // An operand that broadcasts alike on both sides: one number, or a vector along a last axis that stays.
  bool IsUnaffected(const Value& value) const {
    if (!value.shape() || value.shape() == inside_ || value.shape()->size() > outside_.size()) return false;
    if (Product(*value.shape()) == 1) return true;
    return value.rank() == 1 && inside_.back() == outside_.back() &&
           (!perm_ || perm_->back() + 1 == std::ssize(*perm_));
  }

  bool IsMovableConstant(const Value& value) const {
    return perm_ && value.constant() &&
           (value.uses().size() == 1 || value.constant()->byte_size() <= kMaxCopiedBytes);
  }

  // The value as `exit` would have arranged it.
  Value* Moved(Value* value) {
    if (value == nullptr || IsUnaffected(*value)) return value;
    if (const auto it = moved_.find(value); it != moved_.end()) return it->second;
    if (IsMovableConstant(*value)) {
      std::vector<int64_t> dims = value->constant()->dims();
      dims.insert(dims.begin(), perm_->size() - dims.size(), 1);
      return moved_[value] = rewriter_.Op(
                 "Transpose", {rewriter_.Constant(value->constant()->Reshaped(dims))}, {{"perm", *perm_}});
    }
    Node& node = *value->producer();
    if (IsInverse(node)) return node.input(0);
    std::vector<Value*> inputs = node.inputs();
    for (Value*& input : inputs) input = Moved(input);
    return moved_[value] = Rewriter(node).Op(node.op_type(), inputs, node.attributes());
  }

  Node& exit_;
  const Shape& inside_;
  const Shape& outside_;
  std::optional<std::vector<int64_t>> perm_;
  Rewriter rewriter_;
  std::vector<Node*> region_;
  int64_t copied_bytes_ = 0;  // Of the constants that others read too.
  absl::flat_hash_map<const Value*, Value*> moved_;
};

void Rewrite(Node& node, PassContext& context) {
  if (!HasOperands(node) || node.input(0)->rank() < 1 || node.output()->rank() < 1) return;
  if (node.Is("Transpose") ? !Permutation(node) : !IsReshape(&node)) return;
  if (RoundTrip trip(node); trip.Match() && Afford(node.graph().model(), context, trip.copied_bytes()))
    trip.Apply();
}

}  // namespace

Pass CancelRoundTrips() {
  return NodePass("round-trips", "Cancel Transposes and reshapes across elementwise nodes", Rewrite);
}

}  // namespace onnx_fuse
