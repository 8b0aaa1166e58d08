#ifndef ONNX_FUSE_SRC_CHECK_COMPARE_H_
#define ONNX_FUSE_SRC_CHECK_COMPARE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnx_fuse/tensor.h"
#include "src/check/traits.h"

namespace onnx_fuse::check {

// What is not set follows from the grade. Integers, bools and strings must be equal unless one is set.
struct Tolerance {
  Grade grade = Grade::kExact;
  std::optional<double> atol;
  std::optional<double> rtol;
};

// Sums over the errors of elements, each relative to the element plus a typical one. A difference that has no
// size, such as one in shape or a NaN, is infinite.
struct Errors {
  int64_t count = 0;
  double squares = 0;
  double fourth_powers = 0;
  double peak = 0;

  void Add(double error);
  Errors& operator+=(const Errors& other);
  double rms() const;
  // How many elements the error is spread over, in effect.
  double samples() const;
};

struct Comparison {
  std::string fault;  // Empty if the two agree within the tolerance.
  Errors errors;
  std::string worst;  // Where the largest of these is.
  int64_t elements = 0;
  int64_t nans = 0;             // In the original.
  Grade grade = Grade::kExact;  // Of the tensors' own type.
  double scale = 0;             // The typical element.
  double atol = 0;
  double rtol = 0;
  double nearest_error = 0;  // Of the element that comes nearest to its bound, or exceeds it the most.
  double nearest_limit = 0;
  double max_absolute = 0;
  double max_relative = 0;  // To the element, or to a typical one if that is larger.
  double cosine = 1;
};

// Compares the tensors of one output. With `exact`, `errors` counts from the nearest number that lies between
// the original's and that one.
Comparison Compare(std::span<const Tensor> original, std::span<const Tensor> candidate,
                   const Tolerance& tolerance, std::span<const Tensor> exact = {});

int64_t CountNonFinite(std::span<const Tensor> tensors);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_COMPARE_H_
