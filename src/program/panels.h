#ifndef ONNX_FUSE_SRC_PROGRAM_PANELS_H_
#define ONNX_FUSE_SRC_PROGRAM_PANELS_H_

// The layout of a packed weight, which docs/format.md defines. The optimizer writes it and the kernels read
// it.

#include <cstdint>
#include <vector>

#include "src/program/ops.h"

namespace onnx_fuse::program {

// A panel's row is one AVX-512 vector, two of AVX2 or four of NEON.
inline constexpr int64_t kPanelWidth = 16;

// A matrix of depth × columns, cut into panels of columns and padded with zeros.
struct Panels {
  Type type;
  int64_t depth;
  int64_t columns;

  // Dot-product instructions take this many neighbours in depth at once. They make one step.
  constexpr int64_t Group() const { return type == Type::kBF16 ? 2 : Info(type).bytes == 1 ? 4 : 1; }
  constexpr int64_t Steps() const { return (depth + Group() - 1) / Group(); }
  constexpr int64_t Count() const { return (columns + kPanelWidth - 1) / kPanelWidth; }
  constexpr int64_t StepBytes() const { return kPanelWidth * Group() * Info(type).bytes; }
  constexpr int64_t PanelBytes() const { return Steps() * StepBytes(); }
  constexpr int64_t Bytes() const { return Count() * PanelBytes(); }

  // Where the matrix's element [k, column] lies, in elements.
  constexpr int64_t At(int64_t k, int64_t column) const {
    return ((column / kPanelWidth * Steps() + k / Group()) * kPanelWidth + column % kPanelWidth) * Group() +
           k % Group();
  }

  std::vector<int64_t> Shape() const {
    if (Group() == 1) return {Count(), depth, kPanelWidth};
    return {Count(), Steps(), kPanelWidth, Group()};
  }
};

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_PANELS_H_
