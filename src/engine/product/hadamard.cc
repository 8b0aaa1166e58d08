#include "src/engine/product/hadamard.h"

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/hadamard.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/vector/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

// Lanes that are kDistance apart become their sum and their difference.
template <int kDistance>
HWY_INLINE V Butterfly(V v) {
  const V signs = hn::IfThenElse(
      hn::RebindMask(D(), hn::TestBit(hn::Iota(DI(), 0), hn::Set(DI(), kDistance))), Splat(-1), Splat(1));
  if constexpr (kDistance >= kLanes) {
    return v;
  } else if constexpr (kDistance == 1) {
    return hn::MulAdd(v, signs, hn::Reverse2(D(), v));
  } else if constexpr (kDistance == 2) {
    return hn::MulAdd(v, signs, hn::Shuffle1032(v));
  } else {
    return hn::MulAdd(v, signs,
                      hn::TableLookupLanes(
                          v, hn::IndicesFromVec(D(), hn::Xor(hn::Iota(DI(), 0), hn::Set(DI(), kDistance)))));
  }
}

void RotateRow(const float* source, float* target, int64_t length) {
  constexpr int kVectors = program::kHadamardBlock / kLanes;
  for (int64_t block = 0; block < length; block += program::kHadamardBlock) {
    V v[kVectors];
    ONNX_FUSE_UNROLLED(i, kVectors)
      v[i] =
          Butterfly<8>(Butterfly<4>(Butterfly<2>(Butterfly<1>(hn::LoadU(D(), source + block + i * kLanes)))));
    ONNX_FUSE_UNROLLED(level, 4) {
      ONNX_FUSE_UNROLLED(i, kVectors) {
        const int partner = i | 1 << level;
        if (partner == i || partner >= kVectors) continue;
        const V sum = v[i] + v[partner];
        v[partner] = v[i] - v[partner];
        v[i] = sum;
      }
    }
    ONNX_FUSE_UNROLLED(i, kVectors) hn::StoreU(v[i], D(), target + block + i * kLanes);
  }
}

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {
namespace {

// Its axes are rows and columns.
class Hadamard final : public Routine {
 public:
  explicit Hadamard(const Machine& machine)
      : Routine({.name = "hadamard",
                 .own_axes = 2,
                 .first_axis = FirstAxis::kMayBeSplit,
                 .chooses_tiles = false}),
        rotate_row_(ONNX_FUSE_FOR_MACHINE(machine, RotateRow)) {}

  int64_t Cost(const OwnAxes& /*extents*/) const override { return 10; }
  int64_t Unit(int axis) const override { return axis == 1 ? program::kHadamardBlock : 1; }

  void Run(const Call& call) const override {
    for (int64_t row = 0; row < call.size[0]; ++row) {
      rotate_row_(reinterpret_cast<const float*>(call.data[1] + row * call.strides[1][0]),
                  reinterpret_cast<float*>(call.data[0] + row * call.strides[0][0]), call.size[1]);
    }
  }

 private:
  void (*rotate_row_)(const float* source, float* target, int64_t length);
};

}  // namespace

RoutineLoop HadamardLoop(const Request& request) {
  const int64_t columns = request.ResultShape().back();
  return {.routine = std::make_shared<Hadamard>(request.machine),
          .extents = {program::ElementCount(request.ResultShape()) / columns, columns},
          .result_strides = {columns, 1},
          .readings = {{0, {columns, 1}, 1, Type::kF32}}};
}

}  // namespace onnx_fuse::engine
#endif
