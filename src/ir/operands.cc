#include "src/ir/operands.h"

#include <algorithm>
#include <numeric>

#include "onnx/onnx_pb.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

// Exporters write "to the end" as the largest int32 or int64.
constexpr int64_t kBeyondAnySize = INT32_MAX;

std::optional<Dim> ClampIndex(const Dim& index, const Dim& size) {
  if (index == 0) return 0;
  if (index == size || (!size.is_constant() && index.IsAtLeast(kBeyondAnySize))) return size;
  if (index.IsAtLeast(0)) return Dim::Min(index, size);
  if (!index.is_constant()) return std::nullopt;
  return !size.is_constant() && index.value() <= -kBeyondAnySize ? 0 : Dim::Max(size + index, 0);
}

std::optional<SliceRange> ClampBackwards(const SliceAxis& slice, const Dim& size) {
  // ONNX Runtime departs from the standard for a backward slice that ends at the largest integer.
  if (!slice.start.is_constant() || !slice.end.is_constant() || slice.end.IsAtLeast(kBeyondAnySize)) {
    return std::nullopt;
  }
  if (!size.is_constant()) {
    const bool reverses = slice.step == -1 && slice.start == -1 && slice.end.value() <= -kBeyondAnySize;
    return reverses ? std::optional(SliceRange{size - 1, size}) : std::nullopt;
  }
  if (size == 0) return SliceRange{0, 0};
  const auto clamp = [n = size.value()](int64_t index, int64_t lowest) {
    return std::clamp(index < 0 ? index + n : index, lowest, n - 1);
  };
  const int64_t first = clamp(slice.start.value(), 0);
  const int64_t span = first - clamp(slice.end.value(), -1);
  return SliceRange{first, span <= 0 ? 0 : 1 - (span - 1) / slice.step};
}

std::optional<std::vector<Dim>> Bounds(const Node& slice, std::string_view name, size_t index) {
  const auto* values = slice.Find<std::vector<int64_t>>(name);
  return values ? std::vector<Dim>(values->begin(), values->end()) : ElementsOf(slice.input(index));
}

}  // namespace

std::optional<int64_t> NormalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) return std::nullopt;
  return axis < 0 ? axis + rank : axis;
}

std::optional<std::vector<int64_t>> NormalizeAxes(std::optional<std::vector<int64_t>> axes, int64_t rank) {
  if (!axes || rank < 0) return std::nullopt;
  std::vector<bool> seen(rank);
  for (int64_t& axis : *axes) {
    const std::optional<int64_t> normal = NormalizeAxis(axis, rank);
    if (!normal || seen[*normal]) return std::nullopt;
    axis = *normal;
    seen[axis] = true;
  }
  return axes;
}

std::optional<std::vector<int64_t>> Permutation(const Node& transpose) {
  const int rank = transpose.input(0) ? transpose.input(0)->rank() : -1;
  if (const auto* perm = transpose.Find<std::vector<int64_t>>("perm")) {
    return rank < 0 || rank == std::ssize(*perm) ? NormalizeAxes(*perm, std::ssize(*perm)) : std::nullopt;
  }
  if (rank < 0) return std::nullopt;
  std::vector<int64_t> reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return reversed;
}

std::optional<std::vector<SliceAxis>> SliceAxes(const Node& slice) {
  const auto starts = Bounds(slice, "starts", 1);
  const auto ends = Bounds(slice, "ends", 2);
  auto axes = slice.Ints("axes", 3);
  auto steps = slice.Ints("steps", 4);
  if (!slice.input(0) || !starts || !ends || !axes || !steps) return std::nullopt;
  const size_t count = starts->size();
  if (axes->empty()) {
    axes->resize(count);
    std::iota(axes->begin(), axes->end(), 0);
  }
  if (steps->empty()) steps->assign(count, 1);
  axes = NormalizeAxes(axes, slice.input(0)->rank());
  if (!axes || axes->size() != count || ends->size() != count || steps->size() != count) return std::nullopt;
  std::vector<SliceAxis> result;
  for (size_t i = 0; i < count; ++i) {
    if ((*steps)[i] == 0) return std::nullopt;
    result.push_back({(*axes)[i], (*starts)[i], (*ends)[i], (*steps)[i]});
  }
  return result;
}

std::optional<SliceRange> Clamp(const SliceAxis& slice, const Dim& size) {
  if (slice.step < 0) return ClampBackwards(slice, size);
  const std::optional<Dim> first = ClampIndex(slice.start, size);
  const std::optional<Dim> end = ClampIndex(slice.end, size);
  if (!first || !end) return std::nullopt;
  return SliceRange{*first, Dim::FloorDiv(Dim::Max(*end - *first, 0) - 1, slice.step) + 1};
}

bool HasIdentity(const Value& value) {
  const onnx::TypeProto* container = value.type().container.get();
  if (container == nullptr) return true;
  const int opset = value.graph().model().opset();
  return container->has_optional_type()
             ? opset >= 16
             : opset >= 14 && container->sequence_type().elem_type().has_tensor_type();
}

std::optional<std::vector<Dim>> ElementsOf(const Value* value) {
  if (value == nullptr) return std::nullopt;
  if (value->type().contents) return value->type().contents;
  if (!value->shape()) return std::nullopt;
  const Dim count = Product(*value->shape());
  if (!count.is_constant() || count.value() > kMaxContents) return std::nullopt;
  std::vector<Dim> elements(count.value());
  std::ranges::generate(elements, Dim::UnknownInteger);
  return elements;
}

}  // namespace onnx_fuse
