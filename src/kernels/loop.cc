#include "src/kernels/loop.h"

#include <algorithm>

namespace onnx_fuse::kernels {

bool Loop::Reduces(int axis) const {
  return std::ranges::any_of(accesses, [&](const Access& a) { return a.writes && a.strides[axis] == 0; });
}

int64_t Loop::Points() const {
  int64_t count = 1;
  for (int axis = 0; axis < Rank() - (kind == Kind::kMatMul ? 1 : 0); ++axis) count *= extents[axis];
  return count;
}

int64_t Loop::Cost() const {
  // With few rows, the time goes into reading b.
  if (kind == Kind::kMatMul) return extents.back() * (extents[Rank() - 3] < 4 ? 4 : 1);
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
  for (int axis = Rank() - 1; axis >= 0; --axis) {
    if (extents[axis] == 1 && !IsPinned(axis)) EraseAxis(axis);
  }
  // The rows of a product with packed weights take in its batch.
  const int last = kind != Kind::kMatMul ? Rank() - 1 : packed ? Rank() - 3 : Rank() - 4;
  for (int axis = last; axis > 0; --axis) {
    if (extents[axis] == 1) {
      for (Access& access : accesses) access.strides[axis] = access.strides[axis - 1];
    } else if (!std::ranges::all_of(accesses, [&](const Access& a) {
                 return a.strides[axis - 1] == a.strides[axis] * extents[axis];
               })) {
      continue;
    }
    extents[axis] *= extents[axis - 1];
    EraseAxis(axis - 1);
  }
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

}  // namespace onnx_fuse::kernels
