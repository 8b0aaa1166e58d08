// ONNX's text format.
#ifndef ONNX_FUSE_SRC_IO_TEXT_H_
#define ONNX_FUSE_SRC_IO_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "src/ir/proto.h"

namespace onnx_fuse {

std::string_view WithoutBom(std::string_view text);

absl::Status ParseText(std::string_view text, onnx::ModelProto& model);
// Fails if the text would not read back as the same computation.
absl::StatusOr<std::string> PrintText(const Model& model);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_TEXT_H_
