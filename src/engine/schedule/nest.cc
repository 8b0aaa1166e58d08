#include "src/engine/schedule/nest.h"

#include <algorithm>
#include <numeric>

#include "src/engine/elementwise/codegen.h"
#include "src/engine/machine/integer.h"

namespace onnx_fuse::engine {
namespace {

constexpr int64_t kLongestPattern = 2048;
// With fewer elements, setting a block up takes about as long as running it.
constexpr int64_t kSmallBlock = 1024;

// The nest's axes while they are being arranged, with their extents in a full tile.
class Axes {
 public:
  Axes(const Loops& loops, const Group& group, size_t member, int first_axis, Nest& nest)
      : loops_(loops), loop_(loops.loops[group.loops[member]]), nest_(nest), extents_(loop_.extents) {
    for (const int64_t extent : extents_) nest.axes.push_back({extent});
    for (int i = 0; i < std::ssize(group.axes); ++i) {
      const SharedAxis& shared = group.axes[i];
      const int axis = shared.axis_in_loop[member];
      extents_[axis] = shared.tile;
      // A routine is told where its tile lies.
      const bool is_fixed = shared.extent % shared.tile == 0 && !shared.reach && loop_.IsMap();
      nest.axes[axis] = is_fixed ? Nest::Axis{shared.tile} : Nest::Axis{1, first_axis + i};
    }
  }

  int Rank() const { return static_cast<int>(extents_.size()); }
  int64_t Extent(int axis) const { return extents_[axis]; }
  int64_t Rows() const { return extents_[Rank() - 2]; }
  int64_t Columns() const { return extents_.back(); }

  // As Loop::Coalesce, for one tile. Leaves at least two axes.
  void Coalesce() {
    for (int axis = Rank() - 1; axis >= 0; --axis) {
      if (extents_[axis] == 1) Erase(axis);
    }
    for (int axis = Rank() - 1; axis > 0; --axis) {
      if (nest_.axes[axis].tiled_by >= 0 || !Continues(nest_.cursors, axis, extents_[axis])) continue;
      nest_.axes[axis] = {nest_.axes[axis].factor * nest_.axes[axis - 1].factor,
                          nest_.axes[axis - 1].tiled_by};
      extents_[axis] *= extents_[axis - 1];
      Erase(axis - 1);
    }
    while (Rank() < 2) {
      extents_.insert(extents_.begin(), 1);
      nest_.axes.insert(nest_.axes.begin(), {1});
      for (Cursor& cursor : nest_.cursors) cursor.strides.insert(cursor.strides.begin(), 0);
    }
  }

  // Joins short rows into long ones, if every cursor either runs on from row to row or repeats one row.
  bool JoinRows(int lanes) {
    const int64_t strip = lanes * kStripVectors;
    const int64_t joined = strip / std::gcd(strip, Columns());
    if (Columns() % lanes == 0 || Columns() >= strip || joined * Columns() > kLongestPattern ||
        Rows() < 4 * joined || nest_.axes.back().tiled_by >= 0) {
      return false;
    }
    std::vector<int> repeated;
    for (int i = 0; i < std::ssize(nest_.cursors); ++i) {
      const Dims& strides = nest_.cursors[i].strides;
      if (Reduces(i)) return false;
      if (strides[Rank() - 2] == strides.back() * Columns()) continue;
      if (strides[Rank() - 2] != 0) return false;
      repeated.push_back(i);
    }
    nest_.rows_joined = joined;
    nest_.repeated = std::move(repeated);
    return true;
  }

  // Moves the cheapest axis to vectorize to the end, and the best partner for it next to it.
  void ChooseBlock(int lanes) {
    int best = Rank() - 1;
    for (int axis = Rank() - 2; axis >= 0; --axis) {
      if (ColumnCost(axis, lanes) < ColumnCost(best, lanes)) best = axis;
    }
    MoveTo(best, Rank() - 1);
    // Rows should stay the next axis in memory, unless that makes a small block or a transpose needs
    // another.
    best = Rank() - 2;

    for (int axis = Rank() - 3; axis >= 0; --axis) {
      const bool outgrows = extents_[best] * Columns() < kSmallBlock && extents_[axis] > extents_[best];
      if (!Transposes(best) && (Transposes(axis) || outgrows)) best = axis;
    }
    MoveTo(best, Rank() - 2);
  }

  // Whether some float32 input runs along the axis and across the columns.
  bool Transposes(int axis) const {
    for (size_t i = 0; extents_[axis] >= kStripVectors && i < nest_.cursors.size(); ++i) {
      const Cursor& cursor = nest_.cursors[i];
      if (cursor.type == Type::kF32 && !loop_.accesses[i].writes && cursor.strides[axis] == sizeof(float) &&
          std::abs(cursor.strides.back()) > 4 * Info(Type::kF32).bytes) {
        return true;
      }
    }
    return false;
  }

 private:
  bool Reduces(int cursor) const {
    const Access& access = loop_.accesses[cursor];
    return access.writes && loops_.buffers[access.buffer].reduction;
  }

  // Rough cycles per element with vectors along the axis.
  double ColumnCost(int axis, int lanes) const {
    constexpr double kImpossible = 1e30;
    if (extents_[axis] == 1) return kImpossible / 2;
    auto per_vector = static_cast<double>(loop_.Cost());
    double per_row = 0;
    for (int i = 0; i < std::ssize(nest_.cursors); ++i) {
      const Cursor& cursor = nest_.cursors[i];
      const int64_t stride = cursor.strides[axis] / Info(cursor.type).bytes;
      if (Reduces(i) && stride == 0) per_row += 5;
      if (stride == 0 || stride == 1) continue;
      if (Reduces(i)) return kImpossible;
      per_vector += loop_.accesses[i].writes ? 1.5 * lanes : stride > 1 && stride <= 4 ? 2.0 * stride : lanes;
    }
    return (per_vector * static_cast<double>(DivideUp(extents_[axis], lanes)) + per_row) /
           static_cast<double>(extents_[axis]);
  }

  void Erase(int axis) {
    extents_.erase(extents_.begin() + axis);
    nest_.axes.erase(nest_.axes.begin() + axis);
    for (Cursor& cursor : nest_.cursors) cursor.strides.erase(cursor.strides.begin() + axis);
  }

  void MoveTo(int from, int to) {
    const auto move = [&](auto& items) {
      std::rotate(items.begin() + from, items.begin() + from + 1, items.begin() + to + 1);
    };
    move(extents_);
    move(nest_.axes);
    for (Cursor& cursor : nest_.cursors) move(cursor.strides);
  }

  const Loops& loops_;
  const Loop& loop_;
  Nest& nest_;
  Dims extents_;
};

int64_t CompleteRoutine(const Loop& loop, const Axes& axes, Nest& nest) {
  nest.routine = loop.routine;
  nest.epilogue = loop.epilogue;
  for (const Cursor& cursor : nest.cursors) {
    std::copy(cursor.strides.begin() + loop.FirstOwnAxis(), cursor.strides.end(),
              nest.own_strides.emplace_back().begin());
    nest.types.push_back(cursor.type);
  }
  OwnAxes tile{};
  for (int axis = loop.FirstOwnAxis(); axis < loop.Rank(); ++axis)
    tile[axis - loop.FirstOwnAxis()] = axes.Extent(axis);
  return loop.routine->ScratchBytes(tile);
}

}  // namespace

int64_t CompleteNest(const Loops& loops, const Group& group, size_t member, int first_axis,
                     const Interpreter& interpreter, Nest& nest) {
  const Loop& loop = loops.loops[group.loops[member]];
  Axes axes(loops, group, member, first_axis, nest);
  if (!loop.IsMap()) return CompleteRoutine(loop, axes, nest);
  axes.Coalesce();
  const bool joined = axes.JoinRows(interpreter.lanes);
  if (!joined) axes.ChooseBlock(interpreter.lanes);
  Block block{DivideUp(axes.Rows(), nest.rows_joined), axes.Columns() * nest.rows_joined,
              !joined && axes.Transposes(axes.Rank() - 2)};
  for (const Cursor& cursor : nest.cursors)
    block.accesses.push_back(
        {cursor.strides[axes.Rank() - 2] * nest.rows_joined, cursor.strides.back(), false});
  for (const int cursor : nest.repeated) block.accesses[cursor].repeated = true;
  nest.code = GenerateCode(loops.buffers, loop, block, interpreter);
  return nest.code.slot_bytes;
}

}  // namespace onnx_fuse::engine
