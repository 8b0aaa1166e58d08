#include "src/inputs/containers.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "onnx/onnx_pb.h"
#include "src/ir/type.h"

namespace onnx_fuse::inputs {

Contents ContentsOf(const Value& input) {
  const onnx::TypeProto* type = input.type().container.get();
  if (type == nullptr) return {.tensor = input.type()};
  Contents contents{.optional = type->has_optional_type()};
  if (contents.optional) type = &type->optional_type().elem_type();
  if (type->has_sequence_type()) {
    contents.kind = Contents::Kind::kSequence;
    type = &type->sequence_type().elem_type();
  } else if (type->has_map_type()) {
    contents.kind = Contents::Kind::kMap;
    contents.key = static_cast<ElementType>(type->map_type().key_type());
    type = &type->map_type().value_type();
  }
  contents.tensor = InputType(*type);
  return contents;
}

std::string PartName(const Value& input, int index) {
  switch (ContentsOf(input).kind) {
    case Contents::Kind::kSequence:
      return absl::StrCat(input.name(), "[", index, "]");
    case Contents::Kind::kMap:
      return input.name() + (index == 0 ? "[keys]" : "[values]");
    case Contents::Kind::kTensor:
      break;
  }
  return input.name();
}

std::vector<std::string> PartsIn(const Feed& feed, const Value& input) {
  std::vector<std::string> names;
  while (true) {
    std::string name = PartName(input, names.size());
    if (!feed.contains(name) || (!names.empty() && name == names.back())) return names;
    names.push_back(std::move(name));
  }
}

Part FindPart(const Model& model, std::string_view name) {
  for (const Value* input : model.graph().inputs()) {
    std::string_view rest = name;
    if (!absl::ConsumePrefix(&rest, input->name())) continue;
    int index = rest == "[values]";
    if (rest.size() > 2 && rest != "[keys]" && index == 0 &&
        !absl::SimpleAtoi(rest.substr(1, rest.size() - 2), &index)) {
      continue;
    }
    if (name != PartName(*input, index)) continue;
    const Contents contents = ContentsOf(*input);
    return {input,
            contents.kind == Contents::Kind::kMap && index == 0 ? contents.key : contents.tensor.element};
  }
  return {};
}

}  // namespace onnx_fuse::inputs
