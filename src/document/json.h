#ifndef ONNX_FUSE_SRC_DOCUMENT_JSON_H_
#define ONNX_FUSE_SRC_DOCUMENT_JSON_H_

#include <string>
#include <string_view>

#include "nlohmann/json.hpp"
#include "onnx_fuse/version.h"

// Lets a struct convert to document::Json, with the listed fields in that order.
#define ONNX_FUSE_TO_JSON(Type, ...)                                                  \
  static void to_json(document::Json& nlohmann_json_j, const Type& nlohmann_json_t) { \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))          \
  }

namespace onnx_fuse::document {

using Json = nlohmann::ordered_json;

// The fields that open each of our JSON files.
inline Json JsonHeader(std::string_view format, int version) {
  return {{"format", format}, {"version", version}, {"tool_version", kVersion}};
}

// Bytes that are not UTF-8 become U+FFFD. An `indent` of -1 gives one line.
inline std::string Dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace onnx_fuse::document

#endif  // ONNX_FUSE_SRC_DOCUMENT_JSON_H_
