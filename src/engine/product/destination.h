#ifndef ONNX_FUSE_SRC_ENGINE_PRODUCT_DESTINATION_H_
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_DESTINATION_H_

// Where a routine's sums go, and what is done to them on the way.

#include <cstdint>

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// A tile as rows of consecutive columns. What is null is left out.
struct Destination {
  float* const* rows;
  // An integer sum first becomes sum + column_offsets - row_sums × weight_zeros.
  const int32_t* column_offsets = nullptr;
  const int32_t* row_sums = nullptr;
  const int32_t* weight_zeros = nullptr;
  // Then comes the Epilogue.
  const float* row_scales = nullptr;
  const float* column_scales = nullptr;
  const float* bias = nullptr;
  const float* const* addends = nullptr;
  bool clamps = false;
  float low = 0;
  float high = 0;
};

// The positions of a box on up to three axes, which a routine takes as its rows.
struct RowBox {
  int64_t size[3];

  // The first `axes` own axes of a tile.
  static RowBox Of(const OwnAxes& tile, int axes) {
    return {{tile[0], axes > 1 ? tile[1] : 1, axes > 2 ? tile[2] : 1}};
  }
  int64_t Count() const { return size[0] * size[1] * size[2]; }

  // Calls visit(row, the position's offset), in order.
  template <typename Visit>
  void ForEach(const OwnAxes& strides, Visit visit) const {
    int64_t row = 0;
    for (int64_t i = 0; i < size[0]; ++i) {
      for (int64_t j = 0; j < size[1]; ++j) {
        for (int64_t k = 0; k < size[2]; ++k) visit(row++, i * strides[0] + j * strides[1] + k * strides[2]);
      }
    }
  }
};

// The scratch that a Destination's lists lie in.
class DestinationLists {
 public:
  DestinationLists(Scratch& scratch, int64_t rows)
      : rows_(scratch.Take<float*>(rows)),
        addends_(scratch.Take<const float*>(rows)),
        row_scales_(scratch.Take<float>(rows)) {}

  // For the call's result and epilogue. The box may be a part of the tile, `first` and `steps` saying which.
  Destination Fill(const Call& call, const RowBox& box, const RowBox& first = {{0, 0, 0}},
                   const RowBox& steps = {{1, 1, 1}}) const;

 private:
  float** rows_;
  const float** addends_;
  float* row_scales_;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PRODUCT_DESTINATION_H_
