#ifndef ONNX_FUSE_SRC_ENGINE_CONV_NARROW_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_NARROW_H_

// Convolutions whose groups have too few columns to fill the vectors of a product.

#include <optional>

#include "src/engine/conv/pixels.h"
#include "src/engine/machine/integer.h"

namespace onnx_fuse::engine {

struct NarrowSum {
  const char* name;
  void (*run)(const TapRows& rows);
  bool keeps_channels;  // Whether a result's group lies at the same channels of the input.
  // If set, a tap's weights are not in panels. They are each column's channels in turn, ChannelsPadded apart.
  std::optional<Preparation> by_columns;
};

inline int64_t ChannelsPadded(const program::Filters& filters) {
  return RoundUp(filters.channels, program::kPanelWidth);
}

// Unset if a product does better.
std::optional<NarrowSum> NarrowSumFor(const program::Filters& filters, const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_NARROW_H_
