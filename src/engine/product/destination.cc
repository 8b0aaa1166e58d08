#include "src/engine/product/destination.h"

namespace onnx_fuse::engine {

Destination DestinationLists::Fill(const Call& call, const RowBox& box, const RowBox& first,
                                   const RowBox& steps) const {
  const auto walk = [&](int operand, auto visit) {
    OwnAxes strides{};
    char* start = call.data[operand];
    for (int axis = 0; axis < 3; ++axis) {
      start += first.size[axis] * call.strides[operand][axis];
      strides[axis] = steps.size[axis] * call.strides[operand][axis];
    }
    box.ForEach(strides,
                [&](int64_t row, int64_t offset) { visit(row, reinterpret_cast<float*>(start + offset)); });
  };
  const auto columns = [&](int operand) {
    return operand < 0 ? nullptr : reinterpret_cast<const float*>(call.data[operand]);
  };
  const Epilogue& epilogue = call.epilogue;
  Destination to{.rows = rows_,
                 .column_scales = columns(epilogue.column_scale),
                 .bias = columns(epilogue.bias),
                 .clamps = epilogue.clamps,
                 .low = epilogue.low,
                 .high = epilogue.high};
  walk(0, [&](int64_t row, float* start) { rows_[row] = start; });
  if (epilogue.addend >= 0) {
    walk(epilogue.addend, [&](int64_t row, const float* start) { addends_[row] = start; });
    to.addends = addends_;
  }
  if (epilogue.row_scale >= 0) {
    walk(epilogue.row_scale, [&](int64_t row, const float* scale) { row_scales_[row] = *scale; });
    to.row_scales = row_scales_;
  }
  return to;
}

}  // namespace onnx_fuse::engine
