#include "passes/fuse/attention.h"

#include <algorithm>
#include <map>

#include "passes/fuse/weighted.h"
#include "passes/simplify/match.h"

namespace onnx_fuse::fuse {
namespace {

bool IsFreeProduct(const Candidate& candidate) {
  return !candidate.objection && candidate.whole < 0 && candidate.family == Family::kProduct &&
         candidate.node->Is("MatMul") && !HasConstantWeight(*candidate.node);
}

// A view, a product with one number or the copy of a cache: what the kernels do as they read a matrix.
bool IsFreeToRead(const Candidate& candidate) {
  const Node& node = *candidate.node;
  if (candidate.family == Family::kReshape || candidate.family == Family::kView)
    return !node.Is("Concat") || GrowsCache(node);
  const auto is_scalar = [](const Value* value) { return value->shape() && Product(*value->shape()) == 1; };
  return (node.Is("Mul") || node.Is("Div")) && std::ranges::any_of(node.inputs(), is_scalar);
}

// Grows upwards from the last node, latest node first, so that a node's readers are decided before it.
class Search {
 public:
  Search(Candidates& candidates, int last) : candidates_(candidates), last_(last) {}

  void FromLastProduct() {
    Grow({Role::kScores, Role::kMatrix});
    if (products_ > 0 && reduces_) return;
    for (Candidate* member : members_) member->whole = -1;
  }

  void FromAttentionOp() { Grow({Role::kMatrix, Role::kMatrix, Role::kMatrix}); }

 private:
  enum class Role : uint8_t { kScores, kMatrix };

  // The roles are those of the last node's first inputs.
  void Grow(std::initializer_list<Role> roles) {
    Take(candidates_[last_]);
    for (size_t i = 0; i < roles.size(); ++i) Want(candidates_[last_].node->input(i), roles.begin()[i]);
    while (!wanted_.empty() && instructions_ < kMostInstructions / 2) {
      const auto [position, role] = *wanted_.rbegin();
      wanted_.erase(position);
      Consider(candidates_[position], role);
    }
  }

  void Want(const Value* value, Role role) {
    const Candidate* producer = candidates_.SourceOf(value);
    if (producer == nullptr) return;
    Role& known = wanted_.try_emplace(producer->node->position(), role).first->second;
    known = std::max(known, role);
  }

  bool IsReadOnlyWithin(const Node& node) {
    bool within = true;
    for (const Value* value : node.outputs()) {
      if (value == nullptr) continue;
      within &= !IsGraphOutput(*value) || GrowsCache(node);
      ForEachUse(*value, [&](const Use& use) { within &= candidates_.ReaderOf(use).whole == last_; });
    }
    return within;
  }

  void Consider(Candidate& candidate, Role role) {
    if (candidate.objection || candidate.whole >= 0 || candidate.family == Family::kLookup ||
        candidate.family > Family::kProduct)
      return;
    if (!IsReadOnlyWithin(*candidate.node)) return;
    const bool product = candidate.family == Family::kProduct;
    if (role == Role::kMatrix ? !IsFreeToRead(candidate) : product && !IsFreeProduct(candidate)) return;
    Take(candidate);
    products_ += product ? 1 : 0;
    for (const Value* input : candidate.node->inputs()) Want(input, product ? Role::kMatrix : role);
  }

  void Take(Candidate& candidate) {
    candidate.whole = last_;
    members_.push_back(&candidate);
    instructions_ += candidate.instructions;
    reduces_ |= candidate.family == Family::kReduction;
  }

  Candidates& candidates_;
  int last_;
  std::map<int, Role> wanted_;  // By position.
  std::vector<Candidate*> members_;
  int instructions_ = 0;
  int products_ = 0;
  bool reduces_ = false;
};

}  // namespace

void JoinAttention(Candidates& candidates) {
  for (int last = static_cast<int>(candidates.size()) - 1; last >= 0; --last) {
    if (IsFreeProduct(candidates[last])) Search(candidates, last).FromLastProduct();
    if (!candidates[last].objection && candidates[last].node->Is("Attention"))
      Search(candidates, last).FromAttentionOp();
  }
}

}  // namespace onnx_fuse::fuse
