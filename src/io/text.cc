#include "src/io/text.h"

#include <exception>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "onnx/defs/parser.h"
#include "onnx/defs/printer.h"

namespace onnx_fuse {

std::string_view WithoutBom(std::string_view text) { return absl::StripPrefix(text, "\xef\xbb\xbf"); }

absl::Status ParseText(std::string_view text, onnx::ModelProto& model) {
  const std::string terminated(WithoutBom(text));
  const auto status = onnx::OnnxParser::Parse(model, terminated.c_str());
  return status.IsOK() ? absl::OkStatus() : absl::InvalidArgumentError(status.ErrorMessage());
}

absl::StatusOr<std::string> PrintText(const Model& model) {
  TensorTable table;
  onnx::ModelProto proto = Export(model, table);
  ForEachTensor(proto, [&](onnx::TensorProto& tensor) { table.Embed(tensor); });
  return onnx::ProtoToString(proto);
}

}  // namespace onnx_fuse
