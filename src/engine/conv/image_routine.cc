#include "src/engine/conv/image_routine.h"

#include <cmath>
#include <numeric>
#include <tuple>

#include "src/engine/loops/loop.h"

namespace onnx_fuse::engine {

Objection ImageRoutine::ObjectToWholeImages(const Sharing& sharing) {
  constexpr int64_t kLongestWholeRow = 512;
  const bool takes_rows = sharing.cut[kY] && sharing.extents[kX] <= kLongestWholeRow;
  if (sharing.IsFree(kBatch) && sharing.IsFree(kY) && (sharing.IsFree(kX) || takes_rows)) return {};
  return "a tile would hold whole images";
}

int64_t ImageRoutine::PixelsOfAThread(const Sharing& sharing) {
  constexpr int64_t kFewestPixels = 96;
  const int64_t share = DivideUp(Pixels(sharing.extents), sharing.threads);
  return share >= kFewestPixels ? share : Pixels(sharing.extents);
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

OwnAxes ImageRoutine::Balanced(const Sharing& sharing, OwnAxes tile, int64_t channel_unit) const {
  // What a tile of twice or half the chosen size is taken to lose.
  constexpr double kLossPerDoubling = 0.04;
  const int64_t threads = sharing.threads;
  const auto busiest = [&](const OwnAxes& box) {
    int64_t tiles = 1;
    double size = 1;
    double last = 1;
    for (const ImageAxis axis : {kBatch, kY, kX, kChannel}) {
      tiles *= DivideUp(sharing.extents[axis], box[axis]);
      size *= static_cast<double>(box[axis]);
      last *= static_cast<double>((sharing.extents[axis] - 1) % box[axis] + 1);
    }
    return static_cast<double>(DivideUp(tiles, threads) - 1) * size +
           ((tiles - 1) % threads == 0 ? last : size);
  };
  OwnAxes best = tile;
  double least = busiest(tile);
  for (const ImageAxis axis : {kY, kX, kChannel}) {
    const int64_t extent = sharing.extents[axis];
    const int64_t parts = DivideUp(extent, tile[axis]);
    if (!sharing.cut[axis] || parts > 8 * threads || (axis == kX && parts == 1 && sharing.extents[kY] > 1))
      continue;
    const int64_t unit = axis == kChannel ? std::lcm(channel_unit, Unit(axis)) : Unit(axis);
    for (int64_t count = std::max<int64_t>(parts * 2 / 5, 1); count <= parts * 3 / 2 + 1;
         count += DivideUp(parts, 8)) {
      OwnAxes other = tile;
      other[axis] = std::min(extent, RoundUp(DivideUp(extent, count), unit));
      const double doublings =
          std::abs(std::log2(static_cast<double>(other[axis]) / static_cast<double>(tile[axis])));
      if (const double time = busiest(other) * (1 + kLossPerDoubling * doublings); time < least)
        std::tie(best, least) = std::pair(other, time);
    }
  }
  return best;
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
