#include "src/engine/loops/indexing.h"

#include <cstdlib>

namespace onnx_fuse::engine {
namespace {

// A run of dimensions that the source walks as one.
struct Digit {
  int64_t size;
  int64_t weight;  // Its stride in the tensor.
  int64_t source_stride;
  int64_t lowest = 0;  // The coordinates that the loop reaches.
  int64_t highest = 0;
};

}  // namespace

Index BroadcastIndex(const Dims& source, const Dims& result) {
  Index index{0, Dims(result.size())};
  int64_t stride = 1;
  for (size_t i = 1; i <= source.size(); ++i) {
    const int64_t dim = source[source.size() - i];
    index.strides[result.size() - i] = dim == 1 ? 0 : stride;
    stride *= dim;
  }
  return index;
}

Index ViewIndex(const program::Instruction& view, const Dims& source, const Dims& result) {
  if (view.op != Op::kTranspose && view.op != Op::kSlice) return BroadcastIndex(source, result);
  const Dims strides = ContiguousStrides(source);
  Index index{0, strides};
  if (view.op == Op::kSlice) {
    const program::SliceRange range = ResolveSlice(view, source);
    index.offset = range.start * strides[range.axis];
    index.strides[range.axis] *= range.step;
  } else {
    for (size_t i = 0; i < source.size(); ++i)
      index.strides[i] = strides[program::Axis(view.integers[i], source.size())];
  }
  return index;
}

std::variant<Index, Split> Compose(const Dims& loop_extents, const Index& position, const Dims& dims,
                                   const Index& in_source) {
  std::array<Digit, program::kMaxRank> digits;
  int count = 0;
  int64_t weight = 1;
  for (size_t d = dims.size(); d-- > 0; weight *= dims[d]) {
    if (dims[d] == 1) continue;
    if (count > 0 && in_source.strides[d] == digits[count - 1].source_stride * digits[count - 1].size) {
      digits[count - 1].size *= dims[d];
    } else {
      digits[count++] = {dims[d], weight, in_source.strides[d]};
    }
  }

  Index result{in_source.offset, Dims(loop_extents.size())};
  for (int d = 0; d < count; ++d) {
    Digit& digit = digits[d];
    digit.lowest = digit.highest = position.offset / digit.weight % digit.size;
    result.offset += digit.lowest * digit.source_stride;
  }
  // The result is affine if each loop axis moves one digit, and no digit carries into the next.
  for (int axis = 0; axis < std::ssize(loop_extents); ++axis) {
    const int64_t extent = loop_extents[axis];
    const int64_t stride = position.strides[axis];
    if (extent == 1 || stride == 0) continue;
    int d = count - 1;
    while (d > 0 && digits[d].weight > std::abs(stride)) --d;
    if (d < 0 || stride % digits[d].weight != 0) return Split{};
    Digit& digit = digits[d];
    const int64_t step = stride / digit.weight;
    if ((extent - 1) * std::abs(step) >= digit.size) {
      const int64_t inner = digit.size / std::abs(step);
      return inner > 1 && digit.size % step == 0 && extent % inner == 0 ? Split{axis, inner} : Split{};
    }
    (step > 0 ? digit.highest : digit.lowest) += (extent - 1) * step;
    if (digit.lowest < 0 || digit.highest >= digit.size) return Split{};
    result.strides[axis] = step * digit.source_stride;
  }
  return result;
}

}  // namespace onnx_fuse::engine
