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

struct Comparison {
  std::string fault;       // Empty if the two agree.
  bool measurable = true;  // False if they differ in more than finite values: in shape, say, or in a NaN.
  int64_t elements = 0;
  int64_t nans = 0;  // In the original.
  Grade grade = Grade::kExact;
  double atol = 0;
  double rtol = 0;
  double max_absolute = 0;
  double max_relative = 0;  // To the element, or to a typical one if that is larger.
  double relative_rms = 0;
  double cosine = 1;
};

// Compares the tensors of one output.
Comparison Compare(std::span<const Tensor> original, std::span<const Tensor> candidate,
                   const Tolerance& tolerance);

// `noise` compares the original with itself after its weights and inputs changed by a few roundings.
// Quantization, thresholds and cancellation magnify those, and no candidate can then keep to a fixed
// tolerance.
bool IsWithinNoise(const Comparison& found, const Comparison& noise);
// Whether the original moves so far that it says nothing about any candidate.
bool IsUnstable(const Comparison& noise);

int64_t CountNonFinite(std::span<const Tensor> tensors);
bool AllFinite(const std::map<std::string, std::vector<Tensor>>& outputs);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_COMPARE_H_
