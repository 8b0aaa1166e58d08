#ifndef ONNX_FUSE_SRC_PROGRAM_DECODER_OPS_H_
#define ONNX_FUSE_SRC_PROGRAM_DECODER_OPS_H_

// The rules of the ops that decoders need: blocked weights, rotary embedding, the cache and attention.

#include <string_view>
#include <vector>

#include "src/program/shapes.h"

namespace onnx_fuse::program {

// After these come the biases.
enum AttentionOperand : uint8_t {
  kQueries,
  kKeys,
  kValues,
  kScale,
  kCap,
  kFirstPosition,
  kKeyCount,
  kBiases
};
enum AttentionInteger : uint8_t { kWindow, kMayRound };
inline constexpr int kMostBiases = 3;

enum AppendOperand : uint8_t { kPast, kAdded, kStart, kLength };
enum RotaryOperand : uint8_t { kRotated, kCosines, kSines, kPositions };
enum RotaryInteger : uint8_t { kInterleaved, kPositionStep };

// The reason why the instruction is malformed, or nothing.
std::string_view DecoderOpFault(const Program& program, const Instruction& instruction);

// Throws Error.
Dims DecoderOpShape(const Instruction& instruction, const std::vector<Dims>& shapes);

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_DECODER_OPS_H_
