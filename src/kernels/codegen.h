#ifndef ONNX_FUSE_SRC_KERNELS_CODEGEN_H_
#define ONNX_FUSE_SRC_KERNELS_CODEGEN_H_

#include <span>

#include "src/kernels/plan.h"

namespace onnx_fuse::kernels {

// The block of a full tile. The last tile's may be smaller.
struct BlockShape {
  int64_t rows;
  int64_t columns;
  bool transposes;  // Some input runs along the rows, which only tall strips read well.
};

// Turns a loop's body into interpreter steps. Their bases are the nest's cursors, then its slots, then its
// constants. The pattern of nest.repeated[i] starts PatternBytes() × i into the slots.
void GenerateCode(std::span<const Buffer> buffers, const Loop& loop, const BlockShape& block,
                  const Interpreter& interpreter, Nest& nest);

constexpr int64_t PatternBytes(int64_t columns) { return columns * static_cast<int64_t>(sizeof(int64_t)); }

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_CODEGEN_H_
