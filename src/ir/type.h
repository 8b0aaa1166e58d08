#ifndef ONNX_FUSE_SRC_IR_TYPE_H_
#define ONNX_FUSE_SRC_IR_TYPE_H_

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// Type::contents is kept for tensors up to this many elements: enough for any shape, or its pads.
inline constexpr int64_t kMaxContents = 32;

inline bool HasContents(ElementType type) {
  return type == ElementType::kInt64 || type == ElementType::kInt32 || type == ElementType::kBool;
}

Type TypeOf(const Tensor& tensor);
Shape UnknownShape(size_t rank);

// `symbol` gives the size for a dim_param. A container keeps only its element types.
Type TypeFromProto(const onnx::TypeProto& proto, const std::function<Dim(const std::string&)>& symbol);
// `symbol` gives the dim_param for a size that is not constant, or nothing.
void TypeToProto(const Type& type, const std::function<std::string(const Dim&)>& symbol,
                 onnx::TypeProto& proto);

// The type of a model's input. A placeholder such as "?" is an unknown size. With `name_counts`, each use of
// a name is a symbol of its own.
Type InputType(const onnx::TypeProto& proto, std::map<std::string, int>* name_counts = nullptr);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_TYPE_H_
