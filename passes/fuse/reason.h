#ifndef ONNX_FUSE_PASSES_FUSE_REASON_H_
#define ONNX_FUSE_PASSES_FUSE_REASON_H_

#include <optional>
#include <string>
#include <string_view>

namespace onnx_fuse::fuse {

// Why something is not fused. docs/fusion.md lists the identifiers.
struct Reason {
  std::string_view id;
  std::string detail;
};

// The answer of every rule: no reason means yes.
using Objection = std::optional<Reason>;

inline Reason UnsupportedOp(std::string detail) { return {"unsupported-op", std::move(detail)}; }
inline Reason UnsupportedType(std::string detail) { return {"unsupported-type", std::move(detail)}; }
inline Reason UnknownOperand(std::string detail) { return {"unknown-operand", std::move(detail)}; }
inline Reason SharedWeight(std::string detail) { return {"shared-weight", std::move(detail)}; }
inline Reason RuntimeDoesBetter(std::string detail) { return {"runtime-does-better", std::move(detail)}; }
inline Reason NoGain(std::string detail) { return {"no-gain", std::move(detail)}; }
inline Reason OverLimit(std::string detail) { return {"over-limit", std::move(detail)}; }

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_REASON_H_
