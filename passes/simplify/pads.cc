// Conv(Pad(x)) and AveragePool(Pad(x)) take the zeros into their own padding.
#include <algorithm>

#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"

namespace onnx_fuse {
namespace {

// The zeros that the node adds before and then after each spatial axis, if it adds nothing else.
std::optional<std::vector<int64_t>> SpatialZeros(const Node& pad) {
  auto pads = pad.Ints("pads", 1);
  const bool zeros = pad.String("mode", "constant") == "constant" && pad.Float("value", 0) == 0 &&
                     (!pad.input(2) || UniformValue(pad.input(2)) == 0);
  if (!zeros || pad.input(3) || !pads || pads->size() < 6 || pads->size() % 2 != 0) return std::nullopt;
  if (std::ranges::any_of(*pads, [](int64_t size) { return size < 0 || size > INT32_MAX; }))
    return std::nullopt;
  for (const size_t side : {pads->size() / 2, size_t{0}}) {
    if ((*pads)[side] != 0 || (*pads)[side + 1] != 0) return std::nullopt;
    pads->erase(pads->begin() + side, pads->begin() + side + 2);
  }
  return pads;
}

// The zeros of a Pad count towards an average, so the pool's own padding must count too, or be absent.
bool PoolCanPad(const Node& pool, const std::vector<int64_t>& own, const std::vector<int64_t>& total) {
  const std::vector<int64_t> kernel = *pool.Ints("kernel_shape");
  if (pool.Int("ceil_mode", 0) != 0 || 2 * kernel.size() != total.size()) return false;
  for (size_t i = 0; i < total.size(); ++i) {
    if (total[i] >= kernel[i % kernel.size()] || (own[i] != 0 && pool.Int("count_include_pad", 0) == 0))
      return false;
  }
  return true;
}

void Rewrite(Node& node, PassContext&) {
  Node* pad = IsAnyOf(node, {"Conv", "AveragePool"}) ? MadeOnlyFor(node, node.input(0), {"Pad"}) : nullptr;
  auto total = pad ? SpatialZeros(*pad) : std::nullopt;
  const std::string auto_pad = total ? node.String("auto_pad", "NOTSET") : "";
  if (auto_pad != "NOTSET" && auto_pad != "VALID") return;
  std::vector<int64_t> own = *node.Ints("pads");
  if (own.empty() || auto_pad == "VALID") own.assign(total->size(), 0);
  if (own.size() != total->size() || std::ranges::max(own) > INT32_MAX) return;
  std::ranges::transform(*total, own, total->begin(), std::plus());
  if (node.Is("AveragePool")) {
    if (!PoolCanPad(node, own, *total)) return;
    Rewriter::SetAttribute(node, {"count_include_pad", 1});
  }
  if (auto_pad == "VALID") Rewriter::SetAttribute(node, {"auto_pad", "NOTSET"});
  Rewriter::SetAttribute(node, {"pads", *total});
  Rewriter::SetInput(node, 0, pad->input(0));
}

}  // namespace

Pass FoldPads() { return NodePass("pads", "Fold zero padding into Conv and AveragePool", Rewrite); }

}  // namespace onnx_fuse
