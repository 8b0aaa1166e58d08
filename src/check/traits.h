// What lies on the way to each value of a model, and so which rounding can reach it.
#ifndef ONNX_FUSE_SRC_CHECK_TRAITS_H_
#define ONNX_FUSE_SRC_CHECK_TRAITS_H_

#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse::check {

// From the finest to the coarsest.
enum class Grade { kExact, kFloat64, kFloat32, kFloat16, kBfloat16 };

struct GradeInfo {
  std::string_view name;
  double ulp;        // The distance from 1 to the next number.
  double tolerance;  // An error that rounding may well cause in some model, relative to the element.
};
const GradeInfo& Info(Grade grade);
Grade GradeOf(ElementType type);

// A constant with fewer elements is a setting, such as an exponent or a scale.
inline constexpr int64_t kMinWeightSize = 16;

struct Traits {
  Grade values = Grade::kExact;    // The coarsest type of a computed tensor.
  Grade weights = Grade::kExact;   // The coarsest type of a stored one.
  bool bfloat16_products = false;  // Only the operands of products are rounded to bfloat16.
  bool varies = false;             // With the inputs' values, and not only with their shapes.
  bool inexact = false;            // It comes of arithmetic on real numbers, unlike a mask or a size.
  bool stepwise = false;           // It jumps where such a number passes a threshold, as in a quantizer.
  bool random = false;

  Grade grade() const;
  Traits& operator|=(const Traits& other);
};

bool IsRandomOp(std::string_view op_type);

class ModelTraits {
 public:
  // `expanded` is the model with its functions inlined. `stored` still has its fused nodes.
  ModelTraits(const Model& expanded, const Model& stored);

  Traits Of(std::string_view value_name) const;
  Traits Of(const Value* value) const;
  // The outputs of the nodes that draw random numbers.
  const std::set<std::string>& random_values() const { return random_values_; }
  // The number of weights that are stored in 8 bits or fewer.
  int64_t quantized_weights() const { return quantized_weights_; }

 private:
  Traits OfOperands(const Node& node) const;
  void AddType(const Value& value, bool is_computed, Traits& traits) const;

  std::set<std::string_view> bfloat16_results_;
  std::set<std::string_view> unrounded_weights_;  // Narrow, but with all that float32 held.
  absl::flat_hash_map<std::string_view, Traits> values_;
  std::set<std::string> random_values_;
  int64_t quantized_weights_ = 0;
};

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_TRAITS_H_
