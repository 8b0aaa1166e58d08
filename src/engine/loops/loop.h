#ifndef ONNX_FUSE_SRC_ENGINE_LOOPS_LOOP_H_
#define ONNX_FUSE_SRC_ENGINE_LOOPS_LOOP_H_

// A program at known shapes, as loops over buffers. Views and broadcasts have become strides.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

struct Buffer {
  enum class Role : uint8_t { kInput, kPrepared, kOutput, kTemporary };

  Role role;
  Type type;
  int64_t elements;
  int port = 0;                 // Which input, preparation or output.
  std::optional<Op> reduction;  // If set, the buffer starts out as its identity.
  bool streamed = false;        // Written around the cache.

  int64_t Bytes() const { return elements * Info(type).bytes; }
  bool IsComputed() const { return role == Role::kOutput || role == Role::kTemporary; }
};

// At the loop's position i, touches the element offset + Σ strides[axis] × i[axis].
struct Access {
  int buffer;
  int64_t offset;
  Dims strides;
  bool writes = false;
  bool may_be_result = false;  // As in a Reading.
};

// One node of a loop's body: a load (kInput), a constant or an elementwise op on earlier nodes.
struct Expression {
  Op op;
  std::array<int, 3> operands{};  // For a load, the access.
  float constant = 0;
};

// Calls a routine, whose operands are the accesses. Without one it is a map: it computes the last expression
// of its body, then stores or reduces that through every writing access.
struct Loop {
  Dims extents;
  std::vector<Access> accesses;
  std::vector<Expression> body;
  std::shared_ptr<const Routine> routine;
  Epilogue epilogue;

  int Rank() const { return static_cast<int>(extents.size()); }
  bool IsMap() const { return routine == nullptr; }
  bool IsHeavy() const { return !IsMap() && routine->traits().chooses_tiles; }
  int FirstOwnAxis() const { return Rank() - (IsMap() ? 0 : routine->traits().own_axes); }
  OwnAxes OwnExtents() const;
  bool MaySplit(int axis) const;
  // Whether steps along the axis write to the same element.
  bool Reduces(int axis) const;
  // The iterations, without a routine's depth.
  int64_t Points() const;
  // Rough cycles for sixteen points.
  int64_t Cost() const;
  double Cycles() const { return static_cast<double>(Points()) * static_cast<double>(Cost()) / 16; }

  // Replaces an axis by an outer one and an inner one of the given extent.
  void SplitAxis(int axis, int64_t inner);
  void EraseAxis(int axis);
  // Drops axes of extent 1, and merges neighbours that every access walks as one.
  void Coalesce();
};

// The loops are in an order that runs each writer before its readers.
struct Loops {
  std::vector<Buffer> buffers;
  std::vector<Loop> loops;
  std::vector<Preparation> preparations;
  int64_t traffic = 0;  // The bytes of all inputs and outputs.
};

// Whether it is a map that adds elements up, whose result then depends on their order.
bool Sums(const Loops& all, const Loop& loop);

Dims ContiguousStrides(const Dims& dims);

// Whether each of the accesses or cursors walks the axis and the one before it as one.
template <typename Strided>
bool Continues(const std::vector<Strided>& all, int axis, int64_t extent) {
  return std::ranges::all_of(
      all, [&](const Strided& one) { return one.strides[axis - 1] == one.strides[axis] * extent; });
}

// What a reduction starts from.
constexpr float Identity(Op reduction) {
  if (reduction == Op::kSum) return 0;
  return reduction == Op::kReduceMax ? -__builtin_inff() : __builtin_inff();
}

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_LOOPS_LOOP_H_
