#include "src/engine/conv/image_routine.h"

#include "src/engine/loops/loop.h"

namespace onnx_fuse::engine {

Objection ImageRoutine::ObjectToWholeImages(const Sharing& sharing) {
  if (sharing.IsFree(kBatch) && sharing.IsFree(kY) && sharing.IsFree(kX)) return {};
  return "a tile would hold whole images";
}

OwnAxes ImageRoutine::BoxOf(const Sharing& sharing, int64_t pixels) const {
  OwnAxes box = sharing.extents;
  pixels = std::max<int64_t>(pixels / (Unit(kY) > 1 && sharing.cut[kY] ? std::min(Unit(kY), box[kY]) : 1), 1);
  for (const ImageAxis axis : {kX, kY, kBatch}) {
    if (axis == kY) pixels *= std::min(Unit(kY), box[kY]);
    // Whole rows keep memory access sequential, even if they overshoot.
    if (sharing.cut[axis] && box[axis] > pixels * 4 / 3) box[axis] = EvenTile(box[axis], pixels, Unit(axis));
    pixels = std::max<int64_t>(pixels / box[axis], 1);
  }
  return box;
}

RoutineLoop ImageLoop(const Request& request, std::shared_ptr<const Routine> routine, InputWalk walk,
                      Type input_type) {
  const Image input(request.Shape(0));
  const Image result(request.ResultShape());
  RoutineLoop loop{std::move(routine), {result.batch, result.extent[0], result.extent[1], result.channels}};
  loop.result_strides = ContiguousStrides(loop.extents);
  loop.result_strides.resize(7);
  const int64_t row = input.extent[1] * input.channels;
  const int64_t image = input.extent[0] * row;
  if (walk == InputWalk::kSamePixel) {
    loop.extents.insert(loop.extents.end(), {1, 1, input.channels});
    loop.readings.push_back({0, {image, row, input.channels, 0, 0, 0, 1}, kInputChannel, input_type});
  } else if (walk == InputWalk::kSameChannel) {
    loop.extents.insert(loop.extents.end(), {input.extent[0], input.extent[1], 1});
    loop.readings.push_back({0, {image, 0, 0, 1, row, input.channels, 0}, kChannel, input_type});
  } else {
    loop.extents.insert(loop.extents.end(), {input.extent[0], input.extent[1], input.channels});
    loop.readings.push_back({0, {image, 0, 0, 0, row, input.channels, 1}, kInputChannel, input_type});
  }
  return loop;
}

}  // namespace onnx_fuse::engine
