#ifndef ONNX_FUSE_SRC_ENGINE_PRODUCT_MATRIX_ROUTINE_H_
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_MATRIX_ROUTINE_H_

// What the routines for products of matrices share. Their axes are rows, columns and depth.

#include <string>

#include "src/engine/machine/tuning.h"
#include "src/engine/product/multiply.h"

namespace onnx_fuse::engine {

// A multiple of both a patch's height and the interpreter's band.
inline constexpr int64_t kRowUnit = 24;
inline constexpr int64_t kMostRows = 12 * kRowUnit;
// The widest patch, and half of the widest strip.
inline constexpr int64_t kColumnUnit = 64;

// For a product that must finish whole rows, and so reads all its weights for each tile.
Objection ObjectToWholeRows(int64_t weights, int64_t rows, const Sharing& sharing, const Tuning& tuning);

class MatrixRoutine : public Routine {
 public:
  enum Axis : uint8_t { kRows, kColumns, kDepth };

  // A product `with_weights` has one constant right operand for all its rows.
  MatrixRoutine(std::string name, bool with_weights, const Multiplier& multiplier, const Machine& machine);

  int64_t Cost(const OwnAxes& extents) const override;
  Objection ObjectTo(const Sharing& sharing) const override;
  OwnAxes ChooseTile(const Sharing& sharing) const override;
  int64_t Unit(int axis) const override;

 protected:
  const Multiplier& multiplier() const { return multiplier_; }

 private:
  bool with_weights_;
  Multiplier multiplier_;
  Tuning tuning_;
};

// What the product of one tile refers to.
struct MatrixLists {
  MatrixLists(Scratch& scratch, int64_t rows, int64_t steps)
      : a(scratch.Take<const char*>(rows)), depth(scratch, 1, steps), destination(scratch, rows) {}

  Destination Fill(const Call& call, const Multiplier& multiplier, const char* first_row, int64_t row_stride,
                   int64_t steps);

  const char** a;
  Depth depth;
  DestinationLists destination;
};

// A product's loop: the result's axes and then the depth, with the left operand as its first reading.
RoutineLoop MatrixLoop(const Request& request, std::shared_ptr<const Routine> routine,
                       std::optional<Type> left_type);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PRODUCT_MATRIX_ROUTINE_H_
