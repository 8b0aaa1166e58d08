#include "src/inputs/feed.h"

#include <algorithm>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "hwy/base.h"
#include "src/inputs/containers.h"

namespace onnx_fuse::inputs {
namespace {

template <typename T>
Tensor Convert(ElementType type, std::vector<int64_t> dims, std::span<const double> values) {
  std::vector<T> elements(values.size());
  std::ranges::transform(values, elements.begin(),
                         [](double value) { return hwy::ConvertScalarTo<T>(value); });
  return Tensor::From(type, std::move(dims), elements);
}

}  // namespace

Shapes ShapesOf(const Feed& feed) {
  Shapes shapes;
  for (const auto& [name, tensor] : feed) shapes[name] = tensor.dims();
  return shapes;
}

std::vector<const Value*> RequiredInputs(const Model& model) {
  std::vector<const Value*> required;
  for (const Value* input : model.graph().inputs()) {
    if (input->default_value() == nullptr) required.push_back(input);
  }
  return required;
}

Tensor FromDoubles(ElementType type, std::vector<int64_t> dims, std::span<const double> values) {
  const auto convert = [&] {
    switch (type) {
      case ElementType::kFloat64:
        return Convert<double>;
      case ElementType::kFloat32:
        return Convert<float>;
      case ElementType::kFloat16:
        return Convert<hwy::float16_t>;
      case ElementType::kBfloat16:
        return Convert<hwy::bfloat16_t>;
      case ElementType::kInt8:
        return Convert<int8_t>;
      case ElementType::kInt16:
        return Convert<int16_t>;
      case ElementType::kInt32:
        return Convert<int32_t>;
      case ElementType::kInt64:
        return Convert<int64_t>;
      case ElementType::kUint16:
        return Convert<uint16_t>;
      case ElementType::kUint32:
        return Convert<uint32_t>;
      case ElementType::kUint64:
        return Convert<uint64_t>;
      default:
        return Convert<uint8_t>;
    }
  }();
  return convert(type, std::move(dims), values);
}

std::string DescribeShapes(const Model& model, const Feed& feed) {
  constexpr size_t kMaxShown = 5;
  std::vector<std::string> parts;
  for (const Value* input : model.graph().inputs()) {
    for (const std::string& name : PartsIn(feed, *input))
      parts.push_back(absl::StrCat(name, "[", absl::StrJoin(feed.at(name).dims(), ","), "]"));
  }
  if (parts.size() > kMaxShown + 1) {
    parts[kMaxShown] = absl::StrCat("and ", parts.size() - kMaxShown, " more");
    parts.resize(kMaxShown + 1);
  }
  return parts.empty() ? "no inputs" : absl::StrJoin(parts, " ");
}

}  // namespace onnx_fuse::inputs
