// Every node gets a level, and an edge between different regions always leads to a higher one. So no path
// leaves a region and comes back, and regions on one level may be merged freely.

#include "passes/fuse/regions.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/fuse/channels_last.h"
#include "passes/fuse/round_operands.h"
#include "passes/fuse/weighted.h"
#include "passes/simplify/match.h"

namespace onnx_fuse::fuse {
namespace {

class RegionPlanner {
 public:
  explicit RegionPlanner(Candidates& candidates) : candidates_(candidates), sets_(candidates.size()) {
    for (int i = 0; i < std::ssize(sets_); ++i) {
      const Candidate& candidate = candidates[i];
      sets_[i] = {.parent = i,
                  .instructions = candidate.instructions,
                  .members = {i},
                  .has_conv = candidate.family == Family::kConv ||
                              (candidate.is_image && MakesImageOfPixels(*candidate.node)),
                  .has_product = candidate.family == Family::kProduct,
                  .has_attention = candidate.whole >= 0 && candidate.family == Family::kReduction,
                  .has_cache = candidate.whole >= 0 && GrowsCache(*candidate.node)};
    }
  }

  std::vector<Region> Run() {
    for (int position = 0; position < std::ssize(sets_); ++position) {
      const int whole = candidates_[position].whole;
      if (whole < 0 || whole == position) {
        Place(position);
      } else {
        Merge(whole, position);
      }
    }
    std::vector<int> roots = FusibleRoots();
    std::ranges::stable_sort(roots, std::greater(), [&](int root) { return sets_[root].level; });
    for (const int root : roots) Sink(root);

    std::vector<Region> regions;
    for (const int root : FusibleRoots()) {
      Region& region = regions.emplace_back();
      std::vector<int>& members = sets_[root].members;
      AddRecomputed(members);
      for (const int member : members) region.push_back(candidates_[member].node);
    }
    std::ranges::sort(regions, {}, [](const Region& region) { return region.front()->position(); });
    return regions;
  }

 private:
  struct Set {
    int parent;
    int level;
    int instructions;
    std::vector<int> members;
    bool has_conv = false;
    bool has_product = false;
    bool has_attention = false;
    bool has_cache = false;
  };

  int Root(int position) {
    while (sets_[position].parent != position)
      position = sets_[position].parent = sets_[sets_[position].parent].parent;
    return position;
  }
  int Root(const Candidate& candidate) { return Root(candidate.node->position()); }

  std::vector<int> FusibleRoots() {
    std::vector<int> roots;
    for (int i = 0; i < std::ssize(sets_); ++i) {
      if (!candidates_[i].objection && Root(i) == i) roots.push_back(i);
    }
    return roots;
  }

  // Also puts the members in order.
  void AddRecomputed(std::vector<int>& members) {
    for (size_t i = 0; i < members.size(); ++i) {
      for (const Value* input : candidates_[members[i]].node->inputs()) {
        const Candidate* producer = candidates_.ProducerOf(input);
        if (producer != nullptr && producer->is_recomputed) members.push_back(producer->node->position());
      }
    }
    std::ranges::sort(members);
    members.erase(std::ranges::unique(members).begin(), members.end());
  }

  // The result has the level of `into`.
  void Merge(int into, int from) {
    Set& target = sets_[Root(into)];
    Set& source = sets_[Root(from)];
    if (&target == &source) return;
    if (target.members.size() < source.members.size()) target.members.swap(source.members);
    target.members.insert(target.members.end(), source.members.begin(), source.members.end());
    target.instructions += source.instructions;
    target.has_conv |= source.has_conv;
    target.has_product |= source.has_product;
    target.has_attention |= source.has_attention;
    target.has_cache |= source.has_cache;
    source = {target.parent};
  }

  // Whether a node of its own would cost a product with weights a noticeable share of its time. So does one
  // that only quantizes its operand.
  static bool GainsFromOneNode(const Set& before, const Node& reader) {
    constexpr int64_t kSmallWeights = 1 << 17;
    if (!HasConstantWeight(reader) || before.has_attention) return false;
    const Weighted product = *WeightedOf(reader);
    return product.weight->constant()->size() <= kSmallWeights || (product.is_integer && !before.has_product);
  }

  // Products and lookups read their operands many times or out of order, so those come from memory. They may
  // start a region, but continue one only if they are small or it has a convolution: there the layout is at
  // stake, and the kernels gain from seeing the whole stretch.
  bool CanFuse(const Candidate& producer, const Candidate& reader, int input) {
    if (producer.objection || reader.objection || reader.family == Family::kLookup) return false;
    const Set& stretch = sets_[Root(producer)];
    // A cache that grows needs a plan for each length, which is quick to make for attention alone.
    if (stretch.has_cache || producer.family == Family::kAttention)
      return reader.whole < 0 && (reader.family == Family::kView || reader.family == Family::kReshape);
    const bool looks_up = reader.family == Family::kRotary && input > 0 && reader.node->input(3) != nullptr;
    if (reader.family == Family::kAttention || looks_up) return false;
    // A stretch ends before a convolution or a product, while there is still room for what follows the last
    // one.
    const bool has_room = stretch.instructions <= kMostInstructions * 3 / 4;
    if (has_room && GainsFromOneNode(stretch, *reader.node)) return true;
    if (reader.whole >= 0) return false;
    if (reader.family == Family::kConv) return has_room;
    if (stretch.has_conv && has_room) return true;
    if (reader.family == Family::kProduct)
      return (input == 2 && reader.node->Is("Gemm")) || WidensOperand(*producer.node);
    return !WidensOperand(*reader.node);
  }

  // Gives a node, or the whole that it ends, the lowest level it can have, and merges it with its producers
  // there.
  void Place(int position) {
    const int self = Root(position);
    int level = 0;
    std::vector<int> neighbours;
    const auto note_producer = [&](const Candidate& reader, const Candidate* producer, int input) {
      if (producer == nullptr || Root(*producer) == self) return;
      const bool fuses = CanFuse(*producer, reader, input);
      level = std::max(level, sets_[Root(*producer)].level + (fuses ? 0 : 1));
      if (fuses) neighbours.push_back(Root(*producer));
    };
    const auto note = [&](const Candidate& reader, const Value* value, int input) {
      const Candidate* producer = candidates_.ProducerOf(value);
      if (producer == nullptr || !producer->is_recomputed) return note_producer(reader, producer, input);
      for (const Value* narrow : producer->node->inputs())
        note_producer(reader, candidates_.ProducerOf(narrow), input);
    };
    std::vector<int> products;
    for (const int member : sets_[self].members) {
      if (HasConstantWeight(*candidates_[member].node)) products.push_back(member);
      const Candidate& reader = candidates_[member];
      for (int i = 0; i < std::ssize(reader.node->inputs()); ++i) note(reader, reader.node->input(i), i);
      for (const Value* captured : reader.node->captures()) note(reader, captured, 0);
    }
    std::erase_if(neighbours, [&](int root) { return sets_[root].level != level; });
    std::ranges::sort(neighbours);
    neighbours.erase(std::ranges::unique(neighbours).begin(), neighbours.end());
    int instructions = sets_[self].instructions;
    for (const int root : neighbours) instructions += sets_[root].instructions;
    const bool fits = neighbours.empty() || instructions <= kMostInstructions;
    sets_[self].level = fits ? level : level + 1;
    for (const int root : fits ? neighbours : std::vector<int>()) Merge(self, root);
    for (const int product : products) JoinSibling(candidates_[product]);
  }

  // Products of one input with several weights, such as Q, K and V, run as one node.
  void JoinSibling(const Candidate& product) {
    if (product.objection) return;
    int& sibling = product_of_.try_emplace(WeightedOf(*product.node)->x, Root(product)).first->second;
    const Set& ours = sets_[Root(product)];
    const Set& theirs = sets_[Root(sibling)];
    if (ours.level == theirs.level && ours.instructions + theirs.instructions <= kMostInstructions / 2) {
      Merge(sibling, Root(product));
    }
    sibling = Root(product);
  }

  // The lowest level can be too early: a side branch belongs with the one region that reads it.
  void Sink(int root) {
    int target = -1;
    for (const int member : sets_[root].members) {
      for (const Value* value : candidates_[member].node->outputs()) {
        for (const Use& use : value != nullptr ? std::span(value->uses()) : std::span<const Use>()) {
          const Candidate& reader = candidates_.ReaderOf(use);
          if (Root(reader) == root) continue;
          if (!CanFuse(candidates_[member], reader, use.index) || (target >= 0 && target != Root(reader)))
            return;
          target = Root(reader);
        }
      }
    }
    if (target >= 0 && sets_[root].instructions + sets_[target].instructions <= kMostInstructions)
      Merge(target, root);
  }

  Candidates& candidates_;
  std::vector<Set> sets_;
  absl::flat_hash_map<const Value*, int> product_of_;
};

bool IsReadOutside(const Value& value, const absl::flat_hash_set<const Node*>& inside) {
  return value.is_output() || std::ranges::any_of(value.uses(), [&](const Use& use) {
           return !inside.contains(use.node) ||
                  (IsRecomputed(*use.node) && IsReadOutside(*use.node->output(), inside));
         });
}

// ONNX Runtime reshapes for free, and we would copy. So a reshape leaves the region if its result is an
// output and its source is in memory anyway.
void DropCopies(Region& region, Candidates& candidates) {
  absl::flat_hash_set<const Node*> inside(region.begin(), region.end());
  const auto is_reshape = [&](const Node* node) {
    const Candidate& candidate = candidates[node->position()];
    return candidate.family == Family::kReshape && candidate.whole < 0;
  };
  for (size_t i = region.size(); i-- > 0;) {
    const Node* node = region[i];
    if (!is_reshape(node) || !IsReadOutside(*node->output(), inside)) continue;
    const Value* source = node->input(0);
    while (inside.contains(source->producer()) && is_reshape(source->producer()) &&
           !IsReadOutside(*source, inside)) {
      source = source->producer()->input(0);
    }
    if (inside.contains(source->producer()) && !IsReadOutside(*source, inside)) continue;
    // Outside the region, it must not stand between two of its nodes.
    const bool read_inside =
        std::ranges::any_of(node->output()->uses(), [&](const Use& u) { return inside.contains(u.node); });
    if (read_inside && inside.contains(node->input(0)->producer())) continue;
    inside.erase(node);
    candidates[node->position()].objection = NoGain("ONNX Runtime reshapes without copying.");
  }
  std::erase_if(region, [&](const Node* node) { return !inside.contains(node); });
}

}  // namespace

std::vector<Region> PlanRegions(Candidates& candidates) {
  std::vector<Region> regions = RegionPlanner(candidates).Run();
  for (Region& region : regions) DropCopies(region, candidates);
  std::erase_if(regions, [](const Region& region) { return region.empty(); });
  return regions;
}

bool HasProduct(const Region& region) {
  return std::ranges::any_of(region, [](const Node* node) {
    const std::optional<Family> family = FamilyOf(*node);
    return family == Family::kProduct || family == Family::kConv || family == Family::kBlockedProduct ||
           family == Family::kAttention || family == Family::kRecurrent;
  });
}

bool HasImageOp(const Region& region) {
  return std::ranges::any_of(region, [](const Node* node) {
    return FamilyOf(*node) == Family::kConv || FamilyOf(*node) == Family::kWindow ||
           MakesImageOfPixels(*node);
  });
}

std::vector<Value*> OutputsOf(const Region& region) {
  const absl::flat_hash_set<const Node*> inside(region.begin(), region.end());
  std::vector<Value*> outputs;
  for (const Node* node : region) {
    for (Value* value : node->outputs()) {
      if (value != nullptr && !IsRecomputed(*node) && IsReadOutside(*value, inside)) outputs.push_back(value);
    }
  }
  return outputs;
}

}  // namespace onnx_fuse::fuse
