#ifndef ONNX_FUSE_SRC_KERNELS_LOOP_H_
#define ONNX_FUSE_SRC_KERNELS_LOOP_H_

// A program at known shapes, as loops over buffers. Views and broadcasts have become strides.

#include <array>
#include <cstdint>
#include <vector>

#include "src/program/shapes.h"

namespace onnx_fuse::kernels {

using program::Dims;
using program::Op;
using program::Type;

struct Buffer {
  enum class Role : uint8_t { kInput, kOutput, kTemporary };

  Role role;
  Type type;
  int64_t elements;
  int port = 0;              // Which input or output.
  Op reduction = Op::kCopy;  // Unless kCopy, the buffer starts out as this reduction's identity.
  bool streamed = false;     // Written around the cache.

  int64_t Bytes() const { return elements * Info(type).bytes; }
};

// At the loop's position i, touches the element offset + Σ strides[axis] × i[axis].
struct Access {
  int buffer;
  int64_t offset;
  Dims strides;
  bool writes = false;
};

// One node of a loop's body: a load (kInput), a constant or an elementwise op on earlier nodes.
struct Expression {
  Op op;
  std::array<int, 3> operands{};  // For a load, the access.
  float constant = 0;
};

struct Loop {
  enum class Kind : uint8_t {
    kMap,     // Computes the last expression, then stores or reduces it through every writing access.
    kGather,  // Accesses: the table's first row, the index, the result.
    kMatMul,  // Accesses: a, b, c. The last three axes are rows, columns and depth.
  };

  Kind kind = Kind::kMap;
  Dims extents;
  std::vector<Access> accesses;
  std::vector<Expression> body;
  int64_t table_rows = 0;  // Of a gather.
  bool packed = false;     // Of a product: b is in panels.
  bool may_round = false;  // Of a product: its float32 operands may be rounded to bfloat16.

  int Rank() const { return static_cast<int>(extents.size()); }
  // A product's own three axes are never split or dropped.
  bool IsPinned(int axis) const { return kind == Kind::kMatMul && axis >= Rank() - 3; }
  // Whether steps along the axis write to the same element.
  bool Reduces(int axis) const;
  // The iterations, without a product's depth.
  int64_t Points() const;
  // Rough cycles for sixteen points.
  int64_t Cost() const;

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
  int64_t traffic = 0;  // The bytes of all inputs and outputs.
};

Dims ContiguousStrides(const Dims& dims);

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_LOOP_H_
