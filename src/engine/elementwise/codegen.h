#ifndef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_CODEGEN_H_
#define ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_CODEGEN_H_

#include <cstdint>
#include <span>
#include <vector>

#include "src/engine/elementwise/interpreter.h"
#include "src/engine/loops/loop.h"

namespace onnx_fuse::engine {

// The rows × columns of a full tile that one call of the interpreter covers. The last tile's may be smaller.
struct Block {
  // Of one access, in bytes.
  struct Strides {
    int64_t row;
    int64_t column;
    bool repeated;  // It gives the same short row many times, and is read from a pattern in the slots.
  };

  int64_t rows;
  int64_t columns;
  bool transposes;  // Some input runs along the rows, which only tall strips read well.
  std::vector<Strides> accesses;
};

// Turns a map's body into interpreter steps. Their bases are the accesses, then the slots, then the code's
// constants. The i-th repeated access's pattern starts PatternBytes() × i into the slots.
BlockCode GenerateCode(std::span<const Buffer> buffers, const Loop& loop, const Block& block,
                       const Interpreter& interpreter);

constexpr int64_t PatternBytes(int64_t columns) { return columns * static_cast<int64_t>(sizeof(int64_t)); }

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_CODEGEN_H_
