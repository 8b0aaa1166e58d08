#include "src/ir/metadata.h"

#include <algorithm>

#include "onnx/onnx_pb.h"
#include "src/ir/editor.h"

namespace onnx_fuse {

using Entry = onnx::StringStringEntryProto;

const std::string* FindMetadata(const Model& model, std::string_view key) {
  const auto& entries = model.header().metadata_props();
  const auto found = std::ranges::find(entries, key, &Entry::key);
  return found == entries.end() ? nullptr : &found->value();
}

std::string& MetadataEntry(Model& model, std::string_view key) {
  auto& entries = *Editor::Header(model).mutable_metadata_props();
  const auto found = std::ranges::find(entries, key, &Entry::key);
  Entry& entry = found == entries.end() ? *entries.Add() : *found;
  entry.set_key(key);
  return *entry.mutable_value();
}

void EraseMetadata(Model& model, std::string_view key) {
  google::protobuf::erase_if(*Editor::Header(model).mutable_metadata_props(),
                             [&](const Entry& entry) { return entry.key() == key; });
}

}  // namespace onnx_fuse
