#include "src/inputs/values.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <random>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "onnx/onnx_pb.h"
#include "src/inputs/containers.h"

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
  Generator(const ValueStyle& style, int64_t sequence_length)
      : style_(style), sequence_length_(sequence_length), random_(style.seed * 1'000'003 + style.round) {}

  absl::StatusOr<Tensor> Make(const Input& input, ElementType type, const std::vector<int64_t>& dims) {
    const std::string& name = input.value->name();
    if (!IsNumeric(type) && type != ElementType::kString) {
      return absl::UnimplementedError(
          absl::StrCat("cannot make values for input '", name, "', which holds neither numbers nor text"));
    }
    const double elements = std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies());
    if (elements > kMaxElements)
      return absl::InvalidArgumentError(absl::StrCat("input '", name, "' would have over 2^30 elements"));
    const auto count = static_cast<int64_t>(elements);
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
      for (int64_t i = 0; i < count; ++i) values[i] = Element(input, type, dims, i);
    }
    if (const auto rows = style_.rows.find(name); rows != style_.rows.end()) {
      for (int64_t i = 0; i < count; i += 2) values[i] = rows->second[i / 2 % rows->second.size()];
    }
    return FromDoubles(type, dims, values);
  }

 private:
  int64_t Integer(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }
  double Real(double low, double high) { return std::uniform_real_distribution(low, high)(random_); }

  // Of several sequences the first is full. Every other one loses up to half of its length.
  int64_t PaddedLength(int64_t length, bool full) {
    return full || style_.unpadded || length < 2 ? length : length - Integer(1, length / 2);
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
      int64_t length = PaddedLength(columns, sequence == 0 && sequences > 1);
      // A mask that leaks a little shows where nearly all is padding.
      if (sequence == 1 && !style_.tame && !style_.unpadded) length = std::min(length, 2 + columns / 16);
      for (int64_t row = 0; row < rows_per_sequence; ++row) {
        const int64_t causal =
            additive ? std::max<int64_t>(1, columns - queries + row % queries + 1) : columns;
        const int64_t visible = std::min(length, causal);
        out = std::fill_n(std::fill_n(out, visible, kept), columns - visible, hidden);
      }
    }
  }

  double Element(const Input& input, ElementType type, const std::vector<int64_t>& dims, int64_t index) {
    switch (input.role) {
      case Role::kIndex: {
        const int64_t largest = BitWidth(type) < 32 ? (1 << (BitWidth(type) - 1)) - 1 : INT32_MAX;
        return Integer(0, std::min(input.table_size - 1, style_.tame ? 1 : largest));
      }
      case Role::kPosition: {
        const int64_t spread = (index % dims.back() + 1) * input.table_size / dims.back() - 1;
        if (style_.reach_far && input.table_size > dims.back()) return spread;
        return index % dims.back() % (input.table_size > 0 ? input.table_size : dims.back());
      }
      case Role::kLength:
        return style_.tame ? 1 : PaddedLength(sequence_length_, index == 0);
      case Role::kCount:
        return style_.tame ? 1 : Integer(1, 3);
      case Role::kFactor:
        return IsFloat(type) ? Real(0.8, 1.2) : 1;
      case Role::kSampleRate:
        return 16000;
      case Role::kHasCache:
        return !style_.is_prompt;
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

  const ValueStyle& style_;
  int64_t sequence_length_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
};

// The first dynamic size that is not a batch, or else the second size of the first input that has one.
int64_t SequenceLength(std::span<const Input> inputs, const Shapes& shapes) {
  int64_t fallback = 0;
  for (const Input& input : inputs) {
    if (input.value->type().container) continue;
    const std::vector<int64_t>& dims = shapes.at(input.value->name());
    for (int axis = 1; axis < input.value->rank(); ++axis) {
      if (!(*input.value->shape())[axis].is_constant()) return dims[axis];
    }
    if (fallback == 0 && dims.size() > 1) fallback = dims[1];
  }
  return std::max<int64_t>(fallback, 1);
}

// A dimension has the size of its namesake in a plain input, if there is one.
std::vector<int64_t> PartShape(const Type& type, std::span<const Input> inputs, const Shapes& shapes,
                               int64_t fallback) {
  std::vector<int64_t> dims;
  for (const Dim& dim : type.shape.value_or(Shape{Dim::Unknown()})) {
    int64_t& size = dims.emplace_back(dim.is_constant() ? dim.value() : fallback);
    for (const Input& input : inputs) {
      for (int axis = 0; axis < input.value->rank(); ++axis) {
        if ((*input.value->shape())[axis] == dim) size = shapes.at(input.value->name())[axis];
      }
    }
  }
  return dims;
}

// The keys that the model looks for, or else a few.
Tensor MapKeys(const Value& input, ElementType type) {
  const auto vocabulary = [&](std::string_view name) -> const onnx::AttributeProto* {
    for (const Use& use : input.uses()) {
      if (const auto* found = use.node->Find<Attribute::Opaque>(name)) return found->get();
    }
    return nullptr;
  };
  if (type == ElementType::kString) {
    std::vector<std::string> keys = {"a", "b", "c"};
    if (const auto* words = vocabulary("string_vocabulary"))
      keys.assign(words->strings().begin(), words->strings().end());
    return Tensor::FromStrings({std::ssize(keys)}, keys);
  }
  for (const Use& use : input.uses()) {
    if (const auto* keys = use.node->Find<std::vector<int64_t>>("int64_vocabulary"))
      return Tensor::Ints(*keys);
  }
  return Tensor::Ints({0, 1, 2});
}

absl::Status FillContainer(const Value& input, const std::vector<int64_t>& dims, const ValueStyle& style,
                           Generator& generator, Feed& feed) {
  const Contents contents = ContentsOf(input);
  const auto add = [&](int index, const std::vector<int64_t>& shape) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, generator.Make({&input}, contents.tensor.element, shape));
    feed.emplace(PartName(input, index), std::move(tensor));
    return absl::OkStatus();
  };
  if (contents.optional && (style.for_file || (style.round % 2 == 1 && !style.tame))) return absl::OkStatus();
  if (contents.kind == Contents::Kind::kMap) {
    const Tensor keys = MapKeys(input, contents.key);
    feed.emplace(PartName(input, 0), keys);
    return add(1, keys.dims());
  }
  const int count = contents.kind == Contents::Kind::kSequence ? 3 + style.round % 3 : 1;
  for (int index = 0; index < count; ++index) ABSL_RETURN_IF_ERROR(add(index, dims));
  return absl::OkStatus();
}

// Tokenizers pad with 0. Models learn to treat that token unlike any other, which can magnify a mask's leak.
void ZeroPaddedTokens(const Input& tokens, std::span<const Input> inputs, Feed& feed) {
  Tensor& ids = feed.at(tokens.value->name());
  const auto mask = std::ranges::find(inputs, Role::kMask, &Input::role);
  const auto flags = mask == inputs.end() ? feed.end() : feed.find(mask->value->name());
  if (flags == feed.end() || flags->second.dims() != ids.dims()) return;
  std::vector<double> values = *ids.ToDoubles();
  std::ranges::transform(values, *flags->second.ToDoubles(), values.begin(),
                         [](double id, double flag) { return flag == 0 ? 0 : id; });
  ids = FromDoubles(ids.type(), ids.dims(), values);
}

}  // namespace

absl::StatusOr<Feed> Generate(std::span<const Input> inputs, const Shapes& shapes, const ValueStyle& style,
                              Feed given) {
  Generator generator(style, SequenceLength(inputs, shapes));
  for (const Input& input : inputs) {
    const Value& value = *input.value;
    if (!PartsIn(given, value).empty()) continue;
    if (value.type().container) {
      const auto dims = PartShape(ContentsOf(value).tensor, inputs, shapes, 2 + style.round);
      ABSL_RETURN_IF_ERROR(FillContainer(value, dims, style, generator, given));
    } else {
      ABSL_ASSIGN_OR_RETURN(Tensor tensor,
                            generator.Make(input, value.element_type(), shapes.at(value.name())));
      given.emplace(value.name(), std::move(tensor));
    }
  }
  for (const Input& input : inputs) {
    if (style.round == 0 && !style.for_file && input.role == Role::kIndex)
      ZeroPaddedTokens(input, inputs, given);
  }
  return given;
}

}  // namespace onnx_fuse::inputs
