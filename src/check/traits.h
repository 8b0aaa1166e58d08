// What lies on the way to each value of a model, and so how closely two models can agree on it.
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
  double tolerance;  // The default, relative to an element plus a typical one.
  double rounding;   // The relative change that stands for a few roundings.
};
const GradeInfo& Info(Grade grade);
Grade GradeOf(ElementType type);

struct Traits {
  Grade grade = Grade::kExact;
  bool random = false;

  Traits& operator|=(const Traits& other);
};

bool IsRandomOp(std::string_view op_type);

class ModelTraits {
 public:
  explicit ModelTraits(const Model& model);

  Traits Of(std::string_view value_name) const;
  // The outputs of the nodes that draw random numbers.
  const std::set<std::string>& random_values() const { return random_values_; }

 private:
  Traits Of(const Value* value) const;

  absl::flat_hash_map<std::string_view, Traits> values_;
  std::set<std::string> random_values_;
};

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_TRAITS_H_
