#ifndef ONNX_FUSE_SRC_ENGINE_LOOPS_INDEXING_H_
#define ONNX_FUSE_SRC_ENGINE_LOOPS_INDEXING_H_

// Follows a loop's position back through views and broadcasts.

#include <cstdint>
#include <variant>

#include "src/engine/loops/loop.h"

namespace onnx_fuse::engine {

// The flat position in a row-major tensor, as a function of coordinates: offset + Σ strides[d] ×
// coordinate[d].
struct Index {
  int64_t offset = 0;
  Dims strides;

  bool operator==(const Index&) const = default;
};

// Where each element of `result` lies in `source`, which is broadcast to it.
Index BroadcastIndex(const Dims& source, const Dims& result);

// Where each element of a kView's result lies in its source.
Index ViewIndex(const program::Instruction& view, const Dims& source, const Dims& result);

// The loop's axis would need to be two: the inner one of this extent. With extent 0, no split would help.
struct Split {
  int axis = 0;
  int64_t inner = 0;
};

// Given where a loop reads a tensor of shape `dims`, and where that tensor's elements lie in its source,
// finds where the loop reads the source.
std::variant<Index, Split> Compose(const Dims& loop_extents, const Index& position, const Dims& dims,
                                   const Index& in_source);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_LOOPS_INDEXING_H_
