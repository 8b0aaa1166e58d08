#include "src/engine/product/zero_points.h"

#include <algorithm>
#include <numeric>

namespace onnx_fuse::engine {
namespace {

enum Operand : uint8_t { kResult, kLeft, kWeights, kLeftZero, kWeightZeros, kColumnSums };

// A zero point that is computed may be any float.
int IntegerAt(const char* address, Type stored, Type range) {
  const float lowest = range == Type::kU8 ? 0 : -128;
  const float value = stored == Type::kU8   ? static_cast<float>(static_cast<uint8_t>(*address))
                      : stored == Type::kI8 ? static_cast<float>(static_cast<int8_t>(*address))
                                            : *reinterpret_cast<const float*>(address);
  return static_cast<int>(std::min(value > lowest ? value : lowest, lowest + 255));
}

void SumColumns(const program::Panels& panels, const int8_t* weights, uint32_t* sums) {
  constexpr int64_t kStepBytes = program::Panels{Type::kI8}.StepBytes();
  for (int64_t panel = 0; panel < panels.Count(); ++panel) {
    uint32_t partial[kStepBytes] = {};
    for (int64_t step = 0; step < panels.Steps(); ++step, weights += kStepBytes) {
      for (int64_t i = 0; i < kStepBytes; ++i) partial[i] += weights[i];
    }
    for (int64_t i = 0; i < kStepBytes; i += 4) *sums++ = std::reduce(partial + i, partial + i + 4);
  }
}

}  // namespace

Type ZeroPoints::LeftType(const Request& request) {
  return request.instruction().integers.back() != 0 ? Type::kI8 : Type::kU8;
}

void ZeroPoints::AddReadings(const Request& request, const program::Panels& panels, RoutineLoop& loop) {
  const size_t column_axis = loop.extents.size() - 1 - loop.routine->traits().depth_axes;
  for (const int operand : {2, 3}) {
    const program::Instruction& source = request.Source(operand);
    const bool is_bytes = source.op == Op::kInput && (source.type == Type::kU8 || source.type == Type::kI8);
    Dims strides(loop.extents.size());
    strides[column_axis] = program::ElementCount(request.Shape(operand)) > 1 ? 1 : 0;
    loop.readings.push_back({operand, std::move(strides), -1, is_bytes ? source.type : Type::kF32});
  }
  const auto make = [panels](const void* weights, void* sums) {
    SumColumns(panels, static_cast<const int8_t*>(weights), static_cast<uint32_t*>(sums));
  };
  const int64_t bytes = panels.Count() * kPanelWidth * Info(Type::kI32).bytes;
  loop.readings.push_back({.operand = 1, .preparation = Preparation{bytes, make}});
}

int ZeroPoints::OfRows(const Call& call) {
  return IntegerAt(call.data[kLeftZero], call.types[kLeftZero], call.types[kLeft]);
}

void ZeroPoints::Correct(const Call& call, int column_axis, const RowConverter& converter,
                         const TileProduct& product, Destination& to) const {
  // Unsigned, so that overflow wraps around.
  const uint32_t zero = converter.Converted(OfRows(call));
  const auto* column_sums =
      reinterpret_cast<const uint32_t*>(call.data[kColumnSums]) + call.origin[column_axis];
  const int64_t stride = call.strides[kWeightZeros][column_axis];
  const auto weight_zero = [&](int64_t j) {
    return IntegerAt(call.data[kWeightZeros] + j * stride, call.types[kWeightZeros], Type::kI8);
  };
  const int64_t end = product.first_column + product.columns;
  for (int64_t j = product.first_column; zero != 0 && j < end; ++j)
    column_offsets_[j] = static_cast<int32_t>(-zero * column_sums[j]);
  bool has_weight_zeros = weight_zero(product.first_column) != 0;
  for (int64_t j = product.first_column; (stride != 0 || has_weight_zeros) && j < end; ++j) {
    weight_zeros_[j] = weight_zero(j);
    has_weight_zeros |= weight_zeros_[j] != 0;
  }
  to.column_offsets = zero != 0 ? column_offsets_ : nullptr;
  to.weight_zeros = has_weight_zeros ? weight_zeros_ : nullptr;
  to.row_sums = row_sums_;
  for (int64_t i = 0; has_weight_zeros && i < product.rows; ++i) {
    uint32_t sum = -zero * static_cast<uint32_t>(product.depth.steps() * converter.group());
    for (const DepthRun& run : product.depth.runs())
      sum += converter.Sum(product.a[i] + run.a_offset, run.steps);
    row_sums_[i] = static_cast<int32_t>(sum);
  }
}

}  // namespace onnx_fuse::engine
