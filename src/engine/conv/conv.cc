#include "src/engine/conv/conv.h"

#include "src/engine/conv/direct.h"
#include "src/engine/conv/narrow.h"
#include "src/engine/conv/winograd.h"

namespace onnx_fuse::engine {

RoutineLoop ConvLoop(const Request& request) {
  const Image input(request.Shape(0));
  const Window window = WindowOf(request.instruction(), input);
  const program::Filters filters = FiltersOf(request.instruction(), request.Source(1).type, input, window);
  if (NarrowSumFor(filters, request.machine)) return ChannelwiseLoop(request);
  if (std::optional<RoutineLoop> loop = WinogradLoop(request, window, filters)) return std::move(*loop);
  const bool is_integer = request.instruction().op == Op::kConvInteger;
  const Type input_type = is_integer ? ZeroPoints::LeftType(request) : Type::kF32;
  const auto conv = std::make_shared<DirectConv>(window, filters, input_type, request.machine);
  RoutineLoop loop =
      ImageLoop(request, conv, conv->IsPointwise() ? InputWalk::kSamePixel : InputWalk::kWindow, input_type);
  loop.readings.push_back({.operand = 1, .preparation = conv->PanelsForGroups()});
  if (is_integer) ZeroPoints::AddReadings(request, filters.panels, loop);
  return loop;
}

}  // namespace onnx_fuse::engine
