#include "src/engine/blocked/gather.h"

#include <algorithm>

#include "src/engine/blocked/patch.h"
#include "src/engine/gather/gather.h"

namespace onnx_fuse::engine {
namespace {

// Its axes are the indices and the depth, which is the result's last axis.
class BlockedGather final : public Routine {
 public:
  BlockedGather(const Blocked& layout, bool has_zeros, const Machine& machine)
      : Routine({.name = "gather_blocked",
                 .own_axes = 2,
                 .first_axis = FirstAxis::kMayBeSplit,
                 .chooses_tiles = false}),
        layout_(layout),
        has_zeros_(has_zeros),
        kernel_(FloatKernelFor(layout.bits, machine)) {}

  int64_t Cost(const OwnAxes& /*extents*/) const override { return 60; }
  int64_t Unit(int axis) const override { return axis == 1 ? layout_.block : 1; }
  int64_t ScratchBytes(const OwnAxes& /*tile*/) const override {
    return layout_.block * kPanelWidth * Info(Type::kF32).bytes;
  }

  // A column's cache lines hold its whole panel, so decoding all of it costs little more.
  void Run(const Call& call) const override {
    auto* const panel = reinterpret_cast<float*>(call.scratch);
    for (int64_t row = 0; row < call.size[0]; ++row) {
      const int64_t column =
          RowIndex(call.data[1] + row * call.strides[1][0], call.types[1], layout_.columns);
      BlockedWeights weights = BlockedWeights::Of(call, layout_, has_zeros_);
      weights.Advance(column / kPanelWidth);
      auto* const result = reinterpret_cast<float*>(call.data[0] + row * call.strides[0][0]);
      for (int64_t first = 0; first < call.size[1]; first += layout_.block) {
        kernel_.dequantize(weights, (call.origin[1] + first) / layout_.block, 1, panel);
        for (int64_t k = 0; k < std::min(layout_.block, call.size[1] - first); ++k)
          result[first + k] = panel[k * kPanelWidth + column % kPanelWidth];
      }
    }
  }

 private:
  Blocked layout_;
  bool has_zeros_;
  const FloatKernel& kernel_;
};

}  // namespace

RoutineLoop BlockedGatherLoop(const Request& request) {
  const Blocked layout = Blocked::Of(request.instruction().integers);
  RoutineLoop loop{.routine = std::make_shared<BlockedGather>(layout, HasZeros(request), request.machine),
                   .extents = {program::ElementCount(request.Shape(0)), layout.depth},
                   .result_strides = {layout.depth, 1},
                   .readings = {{0, {1, 0}}}};
  ReadBlockedWeights(request, loop);
  return loop;
}

}  // namespace onnx_fuse::engine
