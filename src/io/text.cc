#include "src/io/text.h"

#include <algorithm>

#include <exception>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

#include "onnx/defs/parser.h"
#include "src/io/required_library.h"
#include "src/ir/print.h"

namespace onnx_fuse {
namespace {

// ONNX's parser recurses on brackets without a limit.
constexpr int kMaxBracketDepth = 200;
constexpr size_t kMaxErrorLength = 300;
constexpr int64_t kMaxTextWeightBytes = 256 << 20;

int BracketDepth(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == '(' || text[i] == '{') {
      deepest = std::max(deepest, ++depth);
    } else if (text[i] == ')' || text[i] == '}') {
      --depth;
    }
  }
  return deepest;
}

// The nodes and weights in one spelling, whichever they were read from.
std::string Computation(onnx::ModelProto proto) {
  ForEachTensor(proto, [](onnx::TensorProto& tensor) {
    const absl::StatusOr<Tensor> data = TensorTable().Read(tensor);
    tensor.Clear();
    if (data.ok()) EmbedTensor(*data, tensor);
  });
  std::string bytes;
  std::vector<const google::protobuf::RepeatedPtrField<onnx::NodeProto>*> lists;
  const auto add_graph = [&](const onnx::GraphProto& graph) {
    for (const onnx::TensorProto& tensor : graph.initializer()) bytes += tensor.SerializeAsString();
    absl::StrAppend(&bytes, graph.sparse_initializer_size());
    lists.push_back(&graph.node());
  };
  add_graph(proto.graph());
  for (const onnx::FunctionProto& function : proto.functions()) lists.push_back(&function.node());
  while (!lists.empty()) {
    const auto& nodes = *lists.back();
    lists.pop_back();
    for (const onnx::NodeProto& node : nodes) {
      absl::StrAppend(&bytes, node.domain(), ".", node.op_type());
      for (const std::string& input : node.input()) absl::StrAppend(&bytes, ",", input);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) {
          add_graph(attribute.g());
        } else {
          bytes += attribute.SerializeAsString();
        }
      }
    }
  }
  return bytes;
}

}  // namespace

std::string_view WithoutBom(std::string_view text) { return absl::StripPrefix(text, "\xef\xbb\xbf"); }

absl::Status ParseText(std::string_view text, onnx::ModelProto& model) try {
  std::string terminated(WithoutBom(text));
  // Whatever gave the file CRLF line ends also gave them to the strings in it, such as programs.
  if (terminated.find("\r\n") < terminated.find('\n')) absl::StrReplaceAll({{"\r\n", "\n"}}, &terminated);
  if (terminated.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError("it is not text; a binary model's name must not end in .onnxtxt");
  }
  if (BracketDepth(terminated) > kMaxBracketDepth) {
    return absl::InvalidArgumentError(
        absl::StrCat("brackets are nested more than ", kMaxBracketDepth, " deep"));
  }
  const auto status = onnx::OnnxParser::Parse(model, terminated.c_str());
  if (status.IsOK()) return absl::OkStatus();
  // The message quotes the whole line, which may hold a weight.
  std::string message = status.ErrorMessage();
  if (message.size() > kMaxErrorLength)
    message.replace(kMaxErrorLength / 2, message.size() - kMaxErrorLength, "...");
  return absl::InvalidArgumentError(message);
} catch (const std::exception& error) {
  return absl::InvalidArgumentError(absl::StrCat("it does not parse as ONNX text: ", error.what()));
}

absl::StatusOr<std::string> PrintText(const Model& model) {
  TensorTable table;
  onnx::ModelProto proto = ExportForFile(model, table);
  int64_t weight_bytes = 0;
  ForEachTensor(proto, [&](const onnx::TensorProto& tensor) { weight_bytes += RawSize(tensor).value_or(0); });
  if (weight_bytes > kMaxTextWeightBytes) {
    return absl::OutOfRangeError(
        "the weights are over 256 MiB, which is too much for text; write a .onnx file");
  }
  ForEachTensor(proto, [&](onnx::TensorProto& tensor) { table.Embed(tensor); });
  std::string text = ToText(proto) + "\n";
  onnx::ModelProto reread;
  if (!ParseText(text, reread).ok() || Computation(std::move(reread)) != Computation(std::move(proto))) {
    return absl::InvalidArgumentError("ONNX's text format cannot hold all of this model; write a .onnx file");
  }
  return text;
}

}  // namespace onnx_fuse
