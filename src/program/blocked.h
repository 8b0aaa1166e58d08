#ifndef ONNX_FUSE_SRC_PROGRAM_BLOCKED_H_
#define ONNX_FUSE_SRC_PROGRAM_BLOCKED_H_

// The layout of a weight that is quantized in blocks, which docs/format.md defines.

#include <cstdint>
#include <vector>

#include "src/program/panels.h"

namespace onnx_fuse::program {

// A matrix of depth × columns. Each column is cut into blocks of codes that share a scale and a zero point.
struct Blocked {
  // Of codes, in one column, that lie together.
  static constexpr int64_t kWordBytes = 4;
  static constexpr int64_t kSmallestBlock = 16;
  static constexpr int64_t kLargestBlock = 256;

  int64_t depth;
  int64_t columns;
  int64_t bits;
  int64_t block;

  // From an instruction's integers.
  static Blocked Of(const std::vector<int64_t>& integers) {
    return {integers[0], integers[1], integers[2], integers[3]};
  }
  std::vector<int64_t> Integers() const { return {depth, columns, bits, block}; }

  constexpr bool IsValid() const {
    constexpr int64_t kLargestSide = int64_t{1} << 31;
    return depth > 0 && depth < kLargestSide && columns > 0 && columns < kLargestSide &&
           (bits == 4 || bits == 8) && block >= kSmallestBlock && block <= kLargestBlock &&
           (block & (block - 1)) == 0;
  }

  constexpr int64_t PanelCount() const { return (columns + kPanelWidth - 1) / kPanelWidth; }
  constexpr int DefaultZero() const { return 1 << (bits - 1); }
  // These three are of one column.
  constexpr int64_t Blocks() const { return (depth + block - 1) / block; }
  constexpr int64_t Words() const { return Blocks() * block * bits / 8 / kWordBytes; }
  constexpr int64_t ZeroBytes() const { return (Blocks() * bits + 7) / 8; }

  std::vector<int64_t> CodesShape() const { return {PanelCount(), Words(), kPanelWidth, kWordBytes}; }
  std::vector<int64_t> ScalesShape() const { return {PanelCount(), Blocks(), kPanelWidth, 1}; }
  std::vector<int64_t> ZerosShape() const { return {PanelCount(), ZeroBytes(), kPanelWidth, 1}; }
};

// The operands of matmul_blocked and gather_blocked. The last is optional.
enum BlockedOperand : uint8_t { kBlockedInput, kBlockedCodes, kBlockedScales, kBlockedZeros };

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_BLOCKED_H_
