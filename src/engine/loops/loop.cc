#include "src/engine/loops/loop.h"

#include <algorithm>

namespace onnx_fuse::engine {

OwnAxes Loop::OwnExtents() const {
  OwnAxes own{};
  std::copy(extents.begin() + FirstOwnAxis(), extents.end(), own.begin());
  return own;
}

bool Loop::MaySplit(int axis) const {
  return axis < FirstOwnAxis() ||
         (axis == FirstOwnAxis() && routine->traits().first_axis == Routine::FirstAxis::kMayBeSplit);
}

bool Loop::Reduces(int axis) const {
  return std::ranges::any_of(accesses, [&](const Access& a) { return a.writes && a.strides[axis] == 0; });
}

int64_t Loop::Points() const {
  int64_t count = 1;
  for (int axis = 0; axis < Rank() - (IsMap() ? 0 : routine->traits().depth_axes); ++axis)
    count *= extents[axis];
  return count;
}

int64_t Loop::Cost() const {
  if (!IsMap()) return routine->Cost(OwnExtents());
  int64_t cost = 2 * std::ssize(accesses);
  for (const Expression& expression : body) cost += Info(expression.op).cost;
  return cost;
}

void Loop::SplitAxis(int axis, int64_t inner) {
  extents[axis] /= inner;
  extents.insert(extents.begin() + axis + 1, inner);
  for (Access& access : accesses) {
    access.strides.insert(access.strides.begin() + axis, access.strides[axis] * inner);
  }
}

void Loop::EraseAxis(int axis) {
  extents.erase(extents.begin() + axis);
  for (Access& access : accesses) access.strides.erase(access.strides.begin() + axis);
}

void Loop::Coalesce() {
  for (int axis = FirstOwnAxis() - 1; axis >= 0; --axis) {
    if (extents[axis] == 1) EraseAxis(axis);
  }
  const bool takes_in = !IsMap() && routine->traits().first_axis == Routine::FirstAxis::kTakesInOuterAxes;
  for (int axis = FirstOwnAxis() - (takes_in ? 0 : 1); axis > 0; --axis) {
    if (extents[axis] == 1) {
      for (Access& access : accesses) access.strides[axis] = access.strides[axis - 1];
    } else if (!Continues(accesses, axis, extents[axis])) {
      continue;
    }
    extents[axis] *= extents[axis - 1];
    EraseAxis(axis - 1);
  }
}

bool Sums(const Loops& all, const Loop& loop) {
  return std::ranges::any_of(loop.accesses, [&](const Access& access) {
    return access.writes && all.buffers[access.buffer].reduction == Op::kSum;
  });
}

Dims ContiguousStrides(const Dims& dims) {
  Dims strides(dims.size());
  int64_t stride = 1;
  for (size_t i = dims.size(); i-- > 0;) {
    strides[i] = stride;
    stride *= dims[i];
  }
  return strides;
}

}  // namespace onnx_fuse::engine
