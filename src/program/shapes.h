#ifndef ONNX_FUSE_SRC_PROGRAM_SHAPES_H_
#define ONNX_FUSE_SRC_PROGRAM_SHAPES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "src/program/program.h"

namespace onnx_fuse::program {

using Dims = std::vector<int64_t>;

// The shape of every value, given each input's dimensions (or values, if its type DecidesShapes). Throws
// Error where ONNX's ops would reject the shapes.
std::vector<Dims> InferShapes(const Program& program, std::span<const Dims> inputs);

// Throws Error for a negative dimension, or a size that no memory could hold.
int64_t ElementCount(const Dims& dims);

// Resolves an axis counted from the end. Throws Error if it is out of range.
int Axis(int64_t axis, size_t rank);

// The elements that a kSlice takes along its axis.
struct SliceRange {
  int axis;
  int64_t start;
  int64_t count;
  int64_t step;
};
SliceRange ResolveSlice(const Instruction& slice, const Dims& source);

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_SHAPES_H_
