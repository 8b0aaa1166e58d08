#include "passes/simplify/seals.h"

#include "absl/crc/crc32c.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "src/ir/metadata.h"
#include "src/ir/proto.h"
#include "src/program/program.h"

namespace onnx_fuse {
namespace {

constexpr std::string_view kSealsKey = "onnx_fuse.seals";

std::string Listed(const auto& items) { return absl::StrCat("[", absl::StrJoin(items, ","), "]"); }

// Only what decides the result, since tools and the text form spell the same message in several ways.
void AppendMeaning(const onnx::AttributeProto& attribute, std::string& text) {
  std::vector<float> floats(attribute.floats().begin(), attribute.floats().end());
  floats.push_back(attribute.f());
  absl::StrAppend(
      &text, attribute.name(), attribute.i(), attribute.s(), Listed(attribute.ints()),
      Listed(attribute.strings()),
      std::string_view(reinterpret_cast<const char*>(floats.data()), floats.size() * sizeof(float)));
  if (!attribute.has_t()) return;
  if (const absl::StatusOr<Tensor> tensor = TensorTable().Read(attribute.t()); tensor.ok())
    absl::StrAppend(&text, TypeName(tensor->type()), Listed(tensor->dims()), tensor->bytes());
}

std::string ChecksumOf(const Node& fused, const onnx::FunctionProto& body) {
  std::string text = absl::StrReplaceAll(fused.String(program::kProgramAttribute), {{"\r", ""}});
  absl::StrAppend(&text, Listed(body.input()), Listed(body.output()));
  for (const onnx::NodeProto& node : body.node()) {
    absl::StrAppend(&text, node.domain(), ".", node.op_type(), Listed(node.input()), Listed(node.output()));
    for (const onnx::AttributeProto& attribute : node.attribute()) AppendMeaning(attribute, text);
  }
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(text)), absl::kZeroPad8));
}

}  // namespace

void Seal(const Node& fused) {
  Model& model = fused.graph().model();
  const std::string checksum = ChecksumOf(fused, *model.FindFunction(kFusedDomain, fused.op_type()));
  std::string& seals = MetadataEntry(model, kSealsKey);
  if (!absl::StrContains(seals, checksum)) absl::StrAppend(&seals, seals.empty() ? "" : " ", checksum);
}

void DropSeals(Model& model) { EraseMetadata(model, kSealsKey); }

absl::flat_hash_set<const Node*> EditedFusedNodes(const Model& model) {
  absl::flat_hash_set<const Node*> edited;
  const std::string* seals = FindMetadata(model, kSealsKey);
  if (seals == nullptr) return edited;
  model.ForEachNode([&](const Node& node) {
    const auto* body =
        node.domain() == kFusedDomain ? model.FindFunction(kFusedDomain, node.op_type()) : nullptr;
    if (body != nullptr && !absl::StrContains(*seals, ChecksumOf(node, *body))) edited.insert(&node);
  });
  return edited;
}

}  // namespace onnx_fuse
