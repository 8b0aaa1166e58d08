#ifndef ONNX_FUSE_SRC_ENGINE_BLOCKED_WEIGHTS_H_
#define ONNX_FUSE_SRC_ENGINE_BLOCKED_WEIGHTS_H_

#include <cstdint>

#include "src/engine/loops/routine.h"
#include "src/program/blocked.h"

namespace onnx_fuse::engine {

using program::Blocked;
using program::kPanelWidth;

// One word of codes for each column of a panel.
inline constexpr int64_t kPanelWordBytes = kPanelWidth * Blocked::kWordBytes;

// A blocked weight in memory, from some panel on. Strides count bytes from one panel to the next.
struct BlockedWeights {
  Blocked layout;
  const char* codes;
  const char* scales;
  const char* zeros;  // Null if all are the default.
  Type scale_type;
  int64_t codes_stride;
  int64_t scales_stride;
  int64_t zeros_stride;

  // Of a routine whose last readings are those of ReadBlockedWeights.
  static BlockedWeights Of(const Call& call, const Blocked& layout, bool has_zeros) {
    const Type type = call.types[1 + program::kBlockedScales];
    return {layout,
            call.data[1 + program::kBlockedCodes],
            call.data[1 + program::kBlockedScales],
            has_zeros ? call.data[1 + program::kBlockedZeros] : nullptr,
            type,
            layout.Words() * kPanelWordBytes,
            layout.Blocks() * kPanelWidth * Info(type).bytes,
            layout.ZeroBytes() * kPanelWidth};
  }

  void Advance(int64_t panels) {
    codes += panels * codes_stride;
    scales += panels * scales_stride;
    if (zeros != nullptr) zeros += panels * zeros_stride;
  }
};

inline bool HasZeros(const Request& request) {
  return request.instruction().operands.size() > program::kBlockedZeros;
}

inline void ReadBlockedWeights(const Request& request, RoutineLoop& loop) {
  for (int i = program::kBlockedCodes; i < std::ssize(request.instruction().operands); ++i)
    loop.readings.push_back({i});
}

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_BLOCKED_WEIGHTS_H_
