// The entries of a model's metadata_props.
#ifndef ONNX_FUSE_SRC_IR_METADATA_H_
#define ONNX_FUSE_SRC_IR_METADATA_H_

#include <string>
#include <string_view>

#include "onnx_fuse/graph.h"

namespace onnx_fuse {

const std::string* FindMetadata(const Model& model, std::string_view key);  // Null if it is absent.
std::string& MetadataEntry(Model& model, std::string_view key);             // Added if it is absent.
void EraseMetadata(Model& model, std::string_view key);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_METADATA_H_
