#ifndef ONNX_FUSE_PRECISION_NAMES_H_
#define ONNX_FUSE_PRECISION_NAMES_H_

#include <string_view>
#include <utility>

#include "onnx_fuse/options.h"

namespace onnx_fuse {

// What --precision takes and what Tune tries, from the most exact to the least.
inline constexpr std::pair<std::string_view, Precision> kPrecisions[] = {{"float32", Precision::kFloat32},
                                                                         {"fp16", Precision::kFloat16},
                                                                         {"bf16", Precision::kBfloat16},
                                                                         {"int8", Precision::kInt8},
                                                                         {"int4", Precision::kInt4}};

constexpr std::string_view PrecisionName(Precision precision) {
  for (const auto& [name, listed] : kPrecisions) {
    if (listed == precision) return name;
  }
  return "";
}

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PRECISION_NAMES_H_
