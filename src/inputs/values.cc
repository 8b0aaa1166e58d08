#include "src/inputs/values.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"

namespace onnx_fuse::inputs {
namespace {

constexpr double kMaxElements = 1 << 30;
// Small values show a wrong epsilon, and large ones a wrong bound.
constexpr double kDeviations[] = {1, 0.1, 4};

double LowestFloat(ElementType type) {
  if (type == ElementType::kFloat16) return -65504;
  return type == ElementType::kBfloat16 ? -0x1.fep127 : std::numeric_limits<float>::lowest();
}

class Generator {
 public:
  Generator(ValueStyle style, int64_t sequence_length)
      : style_(style), sequence_length_(sequence_length), random_(style.seed * 1'000'003 + style.round) {}

  Tensor Make(const Input& input, const std::vector<int64_t>& dims, int64_t count) {
    const ElementType type = input.value->element_type();
    if (type == ElementType::kString) {
      static constexpr const char* kTexts[] = {"the", "Quick brown fox", "a", "42", "café", "dog"};
      std::vector<std::string> strings(count);
      for (std::string& text : strings) text = kTexts[Integer(0, std::size(kTexts) - 1)];
      return Tensor::FromStrings(dims, std::move(strings));
    }
    std::vector<double> values(count);
    if (input.role == Role::kMask || input.role == Role::kPaddingMask || input.role == Role::kAdditiveMask) {
      FillMask(input, dims, values);
    } else {
      for (int64_t i = 0; i < count; ++i) values[i] = Element(input, dims, i);
    }
    return FromDoubles(type, dims, values);
  }

 private:
  int64_t Integer(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }
  double Real(double low, double high) { return std::uniform_real_distribution(low, high)(random_); }

  // Of several sequences the first is full. Every other one loses up to half of its length.
  int64_t PaddedLength(int64_t length, bool full) {
    return full || length < 2 ? length : length - Integer(1, length / 2);
  }

  void FillMask(const Input& input, const std::vector<int64_t>& dims, std::vector<double>& values) {
    if (values.empty()) return;
    const bool additive = input.role == Role::kAdditiveMask;
    const double kept = input.role == Role::kMask ? 1 : 0;
    const double hidden = additive ? LowestFloat(input.value->element_type()) : 1 - kept;
    const int64_t columns = dims.back();
    const int64_t queries = dims.size() > 2 ? dims[dims.size() - 2] : 1;
    const int64_t sequences = dims.size() > 1 ? dims[0] : 1;
    const int64_t rows_per_sequence = values.size() / columns / sequences;
    auto out = values.begin();
    for (int64_t sequence = 0; sequence < sequences; ++sequence) {
      const int64_t length = PaddedLength(columns, sequence == 0 && sequences > 1);
      for (int64_t row = 0; row < rows_per_sequence; ++row) {
        const int64_t causal =
            additive ? std::max<int64_t>(1, columns - queries + row % queries + 1) : columns;
        const int64_t visible = std::min(length, causal);
        out = std::fill_n(std::fill_n(out, visible, kept), columns - visible, hidden);
      }
    }
  }

  double Element(const Input& input, const std::vector<int64_t>& dims, int64_t index) {
    const ElementType type = input.value->element_type();
    switch (input.role) {
      case Role::kIndex: {
        const int64_t largest = BitWidth(type) < 32 ? (1 << (BitWidth(type) - 1)) - 1 : INT32_MAX;
        return Integer(0, std::min(input.table_size - 1, style_.tame ? 1 : largest));
      }
      case Role::kPosition:
        return index % dims.back() % (input.table_size > 0 ? input.table_size : dims.back());
      case Role::kLength:
        return style_.tame ? 1 : PaddedLength(sequence_length_, index == 0);
      case Role::kCount:
        return style_.tame ? 1 : Integer(1, 3);
      case Role::kFactor:
        return IsFloat(type) ? Real(0.8, 1.2) : 1;
      case Role::kSampleRate:
        return 16000;
      default:
        return Data(type, std::ranges::all_of(dims, [](int64_t dim) { return dim == 1; }));
    }
  }

  double Data(ElementType type, bool is_single) {
    if (IsFloat(type))
      return style_.tame ? Real(0.1, 0.9)
                         : normal_(random_) * kDeviations[style_.round % std::size(kDeviations)];
    if (type == ElementType::kBool) return is_single ? !style_.tame && style_.round % 2 == 0 : Integer(0, 1);
    if (style_.tame) return 1;
    // Never 0, since an integer division by it stops the process.
    if (TypeName(type).starts_with("uint")) return Integer(1, 255);
    return Integer(1, 100) * (Integer(0, 1) == 0 ? -1 : 1);
  }

  ValueStyle style_;
  int64_t sequence_length_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
};

// The first dynamic size that is not a batch, or else the second size of the first input that has one.
int64_t SequenceLength(std::span<const Input> inputs, const Shapes& shapes) {
  int64_t fallback = 0;
  for (const Input& input : inputs) {
    const std::vector<int64_t>& dims = shapes.at(input.value->name());
    for (int axis = 1; axis < input.value->rank(); ++axis) {
      if (!(*input.value->shape())[axis].is_constant()) return dims[axis];
    }
    if (fallback == 0 && dims.size() > 1) fallback = dims[1];
  }
  return std::max<int64_t>(fallback, 1);
}

}  // namespace

absl::StatusOr<Feed> Generate(std::span<const Input> inputs, const Shapes& shapes, ValueStyle style,
                              Feed given) {
  Generator generator(style, SequenceLength(inputs, shapes));
  for (const Input& input : inputs) {
    const Value& value = *input.value;
    if (given.contains(value.name())) continue;
    if (!IsNumeric(value.element_type()) && value.element_type() != ElementType::kString) {
      return absl::UnimplementedError(absl::StrCat("cannot make values for input '", value.name(),
                                                   "', which is not a tensor of numbers or text"));
    }
    const std::vector<int64_t>& dims = shapes.at(value.name());
    const double count = std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies());
    if (count > kMaxElements) {
      return absl::InvalidArgumentError(
          absl::StrCat("input '", value.name(), "' would have over 2^30 elements"));
    }
    given.emplace(value.name(), generator.Make(input, dims, count));
  }
  return given;
}

}  // namespace onnx_fuse::inputs
