#ifndef ONNX_FUSE_SRC_ENGINE_PRODUCT_ZERO_POINTS_H_
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_ZERO_POINTS_H_

// Σ (a - a_zero)(w - w_zero) = Σ a w - a_zero Σ w - w_zero Σ (a - a_zero), exactly and in 32 bits. A
// micro-kernel computes the first sum, and this gives it the rest.

#include "src/engine/product/multiply.h"
#include "src/engine/product/row_converter.h"

namespace onnx_fuse::engine {

class ZeroPoints {
 public:
  // Of `matmul_integer` or `conv_integer`.
  static Type LeftType(const Request& request);
  // Adds the two zero points and the weights' column sums to a loop that reads the two operands.
  static void AddReadings(const Request& request, const program::Panels& panels, RoutineLoop& loop);
  static int OfRows(const Call& call);

  ZeroPoints(Scratch& scratch, int64_t rows, int64_t columns)
      : column_offsets_(scratch.Take<int32_t>(columns)),
        weight_zeros_(scratch.Take<int32_t>(columns)),
        row_sums_(scratch.Take<int32_t>(rows)) {}

  // Completes the product's destination.
  void Correct(const Call& call, int column_axis, const RowConverter& converter, const TileProduct& product,
               Destination& to) const;

 private:
  int32_t* column_offsets_;
  int32_t* weight_zeros_;
  int32_t* row_sums_;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PRODUCT_ZERO_POINTS_H_
