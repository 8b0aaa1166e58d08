#include "src/engine/product/matrix_routine.h"

#include <algorithm>

#include "src/engine/loops/indexing.h"

namespace onnx_fuse::engine {

Objection ObjectToWholeRows(int64_t weights, int64_t rows, const Sharing& sharing, const Tuning& tuning) {
  constexpr int64_t kEnoughRows = 4096;
  if (weights <= tuning.small_work / rows) return {};
  if (weights <= tuning.most_weights_per_tile && sharing.positions >= std::min(kEnoughRows, weights / 256))
    return {};
  return "a product would read all its weights for too few rows";
}

MatrixRoutine::MatrixRoutine(std::string name, bool with_weights, const Multiplier& multiplier,
                             const Machine& machine)
    : Routine({.name = std::move(name) + " " + std::string(multiplier.kernel().name),
               .own_axes = 3,
               .depth_axes = 1,
               .first_axis = with_weights ? FirstAxis::kTakesInOuterAxes : FirstAxis::kFixed,
               .takes_epilogue = true}),
      with_weights_(with_weights),
      multiplier_(multiplier),
      tuning_(machine) {}

// With few rows, the time goes into reading the right operand.
int64_t MatrixRoutine::Cost(const OwnAxes& extents) const {
  return multiplier_.Cost(extents[kDepth]) * (extents[kRows] < 4 ? 4 : 1);
}

Objection MatrixRoutine::ObjectTo(const Sharing& sharing) const {
  if (!with_weights_) return {};
  if (sharing.cut[kColumns]) return sharing.IsFree(kRows) ? "" : "a product's tile would hold all its rows";
  return ObjectToWholeRows(sharing.extents[kColumns] * sharing.extents[kDepth], sharing.extents[kRows],
                           sharing, tuning_);
}

OwnAxes MatrixRoutine::ChooseTile(const Sharing& sharing) const {
  OwnAxes tile = sharing.extents;
  const int64_t wanted_tiles = sharing.wanted_tiles;
  const int64_t rows = sharing.cut[kRows] ? tile[kRows] : 1;
  int64_t width = sharing.elements_per_position;
  // Weights that stay in the cache cost nothing to read again, and long rows are quicker to write.
  const bool has_small_weights =
      program::Panels{multiplier_.kernel().weights, tile[kDepth], tile[kColumns]}.Bytes() <=
      tuning_.fetched_bytes;
  const int64_t fewest_rows = (with_weights_ && !has_small_weights ? 4 : 1) * kRowUnit;
  if (sharing.cut[kColumns]) {
    const int64_t height = std::min(rows, has_small_weights ? kRowUnit : kMostRows);
    const int64_t parts = DivideUp((has_small_weights ? 1 : 2) * wanted_tiles, DivideUp(rows, height));
    // Attention's second product is narrow, and its scores must not be computed once for each column tile.
    if (with_weights_)
      tile[kColumns] =
          EvenTile(tile[kColumns],
                   std::min(RoundUp(DivideUp(tile[kColumns], parts), has_small_weights ? kColumnUnit : 1),
                            tuning_.product_tile / height),
                   kColumnUnit);
    width *= tile[kColumns];
  }
  const int64_t for_cache = std::clamp(tuning_.product_tile / width, fewest_rows, kMostRows);
  const int64_t for_threads =
      DivideUp(rows, DivideUp(wanted_tiles, DivideUp(sharing.extents[kColumns], tile[kColumns])));
  tile[kRows] = EvenTile(rows, std::min(for_cache, RoundUp(for_threads, kRowUnit)),
                         rows < 4 * kRowUnit ? kRowUnit / 4 : kRowUnit);
  return tile;
}

// Panels are addressed only at multiples of their width.
int64_t MatrixRoutine::Unit(int axis) const { return with_weights_ && axis == kColumns ? kColumnUnit : 1; }

Destination MatrixLists::Fill(const Call& call, const Multiplier& multiplier, const char* first_row,
                              int64_t row_stride, int64_t steps) {
  for (int64_t row = 0; row < call.size[MatrixRoutine::kRows]; ++row) a[row] = first_row + row * row_stride;
  depth.Reset(multiplier.kernel());
  depth.Add({0, 0, steps});
  return destination.Fill(call, RowBox::Of(call.size, 1));
}

RoutineLoop MatrixLoop(const Request& request, std::shared_ptr<const Routine> routine,
                       std::optional<Type> left_type) {
  const Dims& result = request.ResultShape();
  RoutineLoop loop{std::move(routine), result, ContiguousStrides(result)};
  loop.extents.push_back(request.Shape(0).back());
  loop.result_strides.push_back(0);
  Dims strides = BroadcastIndex(request.Shape(0), result).strides;
  strides.back() = 0;
  strides.push_back(1);
  loop.readings.push_back({0, std::move(strides), static_cast<int>(result.size()), left_type});
  return loop;
}

}  // namespace onnx_fuse::engine
