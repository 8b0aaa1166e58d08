#include "src/inputs/shapes.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "src/inputs/roles.h"

namespace onnx_fuse::inputs {
namespace {

using absl::StrContainsIgnoreCase;

constexpr int kAssumedRank = 2;
constexpr int kColours = 3;

// A dynamic dimension of an input.
struct Slot {
  const Value* input;
  int axis;
  std::string key;  // The dimension's name, or one made up for this slot alone.
  int64_t* size;
};

bool IsCacheOf(const Node& node, int input) {
  const auto is_pair = [&](int keys) { return input == keys || input == keys + 1; };
  return (node.Is("GroupQueryAttention", kMicrosoftDomain) && is_pair(3)) ||
         (node.Is("MultiHeadAttention", kMicrosoftDomain) && is_pair(6)) ||
         (node.Is("Attention") && is_pair(4));
}

// That of an attention op which takes its queries as [batch, length, heads × size], or -1.
int64_t HeadSize(const Node& attention) {
  int64_t heads = attention.Int("num_heads", attention.Int("q_num_heads", 0));
  if (attention.input(1) == nullptr)
    heads += 2 * attention.Int("kv_num_heads", 0);  // Keys and values follow.
  return heads > 0 ? ConstantDim(attention.input(0), 2) / heads : -1;
}

int64_t SizeByReaders(const Value& value, int axis, int depth) {
  constexpr int kMaxDepth = 3;
  const int from_end = axis - value.rank();
  for (const auto& [node, index] : value.uses()) {
    int64_t size = -1;
    // Quantized ops and ONNX Runtime's own take the weight where the plain one does, or after x's scale.
    const std::string& op_type = node->op_type();
    const Value* weight = node->input(op_type.starts_with("QLinear") ? 3 : 1);
    if ((op_type == "Conv" || op_type == "ConvInteger" || op_type == "QLinearConv" ||
         op_type == "FusedConv") &&
        index == 0 && axis == 1)
      size = ConstantDim(weight, 1) * node->Int("group", 1);
    if (node->Is("ConvTranspose") && index == 0 && axis == 1) size = ConstantDim(node->input(1), 0);
    const bool is_product = node->Is("MatMul") || node->Is("MatMulInteger") || node->Is("QLinearMatMul") ||
                            op_type == "DynamicQuantizeMatMul";
    if (is_product && index == 0 && from_end == -1) size = ConstantDim(weight, -2);
    if (node->Is("Gemm") && index == 0 && axis == 1)
      size = ConstantDim(node->input(1), node->Int("transB", 0) != 0);
    if (node->Is("LayerNormalization") && index == 0) size = ConstantDim(node->input(1), from_end);
    if (axis == 3 && IsCacheOf(*node, index)) size = HeadSize(*node);
    const bool is_recurrent = node->Is("LSTM") || node->Is("GRU") || node->Is("RNN");
    if (is_recurrent && index == 0 && axis == 2) size = ConstantDim(node->input(1), 2);
    if (is_recurrent && index >= 5 && axis != 1) size = ConstantDim(node->input(2), axis);
    if (node->Is("Add") || node->Is("Sub") || node->Is("Mul") || node->Is("Div")) {
      if (const int64_t other = ConstantDim(node->input(index == 0), from_end); other > 1) size = other;
    }
    const Value* output = node->output();
    if (size <= 0 && depth < kMaxDepth && output != nullptr && value.shape() &&
        output->shape() == value.shape()) {
      size = SizeByReaders(*output, axis, depth + 1);
    }
    if (size > 0) return size;
  }
  return -1;
}

class Chooser {
 public:
  Chooser(const Model& model, const Constraints& constraints) : known_(constraints.dims) {
    for (const Value* input : RequiredInputs(model)) {
      if (input->type().container) continue;
      const auto given = constraints.shapes.find(input->name());
      std::vector<int64_t>& shape = shapes_[input->name()];
      shape.assign(input->shape() ? input->rank() : kAssumedRank, -1);
      if (given != constraints.shapes.end()) shape = given->second;
      for (int axis = 0; axis < shape.size(); ++axis) AddAxis(*input, axis, shape[axis]);
    }
  }

  Shapes Choose(Sizes sizes) && {
    for (const Slot& slot : open_) {
      if (const int64_t size = DictatedSize(*slot.input, slot.axis); size > 0)
        known_.try_emplace(slot.key, size);
    }
    for (const Slot& slot : open_) {
      if (slot.input->rank() == 4 && StrContainsIgnoreCase(slot.key, "channel"))
        known_.try_emplace(slot.key, kColours);
    }
    // If another input has a batch, so has one that starts with a fixed size.
    const bool has_batch =
        std::ranges::any_of(all_, [](const Slot& slot) { return slot.axis == 0 && slot.input->rank() > 1; });
    const auto batch_within = [&](const Slot& slot) {
      return sizes.other_reading != (has_batch && ConstantDim(slot.input, 0) > 1);
    };
    for (const Slot& slot : open_) {
      const bool leads = slot.axis == 0 && (slot.input->rank() != 1 || (!sizes.distinct && open_.size() > 1));
      if (leads || StrContainsIgnoreCase(slot.key, "batch") || (batch_within(slot) && LiesWithin(slot)))
        known_.try_emplace(slot.key, sizes.batch);
    }
    int lengths = 0;
    const auto next_length = [&] { return sizes.length + (sizes.distinct ? 2 * (lengths++ % 4) : 0); };
    for (const Slot& slot : open_) {
      if (!known_.contains(slot.key) && !IsDerived(slot.key)) known_[slot.key] = next_length();
    }
    for (const Slot& slot : open_) {
      if (!known_.contains(slot.key)) {
        const std::optional<int64_t> derived =
            IsTotalLength(slot.key) ? PastPlusPresent() : Evaluate(slot.key);
        known_[slot.key] = derived ? *derived : next_length();
      }
      *slot.size = known_[slot.key];
    }
    return std::move(shapes_);
  }

 private:
  void AddAxis(const Value& input, int axis, int64_t& size) {
    const Dim dim = input.shape() ? (*input.shape())[axis] : Dim::Unknown();
    if (dim.is_constant()) {
      size = dim.value();
      return;
    }
    const Slot slot{&input, axis, dim.HasUnknown() ? absl::StrCat("\n", all_.size()) : dim.ToString(), &size};
    all_.push_back(slot);
    if (size >= 0) {
      known_[slot.key] = size;
    } else {
      open_.push_back(slot);
    }
  }

  bool LiesWithin(const Slot& slot) const {
    const auto is_sibling = [&](const Slot& other) {
      return other.input == slot.input && other.axis != slot.axis;
    };
    const bool is_unnamed = slot.key.starts_with('\n');
    const bool is_alone_dynamic = std::ranges::none_of(open_, [&](const Slot& other) {
      return is_sibling(other) && DictatedSize(*other.input, other.axis) <= 0;
    });
    return is_unnamed && is_alone_dynamic && slot.axis > 0 && slot.axis + 1 < slot.input->rank();
  }

  // A decoder's mask covers the cached tokens and the new ones. Exporters call that "past + 1", among others.
  static bool IsTotalLength(std::string_view key) {
    return StrContainsIgnoreCase(key, "total") ||
           (StrContainsIgnoreCase(key, "past") && absl::StrContains(key, '+'));
  }

  static bool IsDerived(std::string_view key) {
    return IsTotalLength(key) || key.find_first_of("+*") != key.npos;
  }

  std::optional<int64_t> PastPlusPresent() const {
    const auto past = std::ranges::find_if(all_, [](const Slot& slot) {
      return StrContainsIgnoreCase(slot.key, "past") && !IsDerived(slot.key);
    });
    if (past == all_.end()) return std::nullopt;
    const auto present = std::ranges::find_if(all_, [&](const Slot& slot) {
      return slot.axis == 1 && slot.key != past->key && !IsDerived(slot.key);
    });
    return known_.at(past->key) + (present == all_.end() ? 1 : known_.at(present->key));
  }

  // A sum of products of numbers and other dimensions, such as "2*s0 + 1".
  std::optional<int64_t> Evaluate(std::string_view formula) const {
    constexpr double kMaxSize = 1e9;
    double sum = 0;
    for (const std::string_view term : absl::StrSplit(formula, '+')) {
      double product = 1;
      for (const std::string_view factor : absl::StrSplit(term, '*')) {
        const auto named = known_.find(std::string(absl::StripAsciiWhitespace(factor)));
        int64_t number = 0;
        if (named == known_.end() && !absl::SimpleAtoi(factor, &number)) return std::nullopt;
        product *= named == known_.end() ? number : named->second;
      }
      sum += product;
    }
    return sum >= 0 && sum < kMaxSize ? std::optional<int64_t>(sum) : std::nullopt;
  }

  std::map<std::string, int64_t> known_;
  Shapes shapes_;
  std::vector<Slot> all_;
  std::vector<Slot> open_;
};

}  // namespace

int64_t DictatedSize(const Value& value, int axis) { return SizeByReaders(value, axis, 0); }

absl::Status Validate(const Constraints& constraints, const Model& model) {
  const auto& inputs = model.graph().inputs();
  for (const auto& [name, shape] : constraints.shapes) {
    const auto input = std::ranges::find(inputs, name, &Value::name);
    if (input == inputs.end())
      return absl::InvalidArgumentError(absl::StrCat("the model has no input '", name, "'"));
    const auto fits = [](int64_t size, const Dim& dim) {
      return size < 0 || !dim.is_constant() || dim == size;
    };
    if ((*input)->shape() && !std::ranges::equal(shape, *(*input)->shape(), fits)) {
      return absl::InvalidArgumentError(absl::StrCat("input '", name, "' has the shape ",
                                                     ToString(*(*input)->shape()), ", which [",
                                                     absl::StrJoin(shape, ","), "] does not fit"));
    }
  }
  std::set<std::string> names;
  for (const Value* input : inputs) {
    for (const Dim& dim : input->shape().value_or(Shape())) {
      if (!dim.is_constant()) names.insert(dim.ToString());
    }
  }
  for (const auto& [name, size] : constraints.dims) {
    if (!names.contains(name)) {
      return absl::InvalidArgumentError(absl::StrCat("no input has a dimension named '", name, "'"));
    }
  }
  return absl::OkStatus();
}

Shapes ChooseShapes(const Model& model, const Constraints& constraints, Sizes sizes) {
  return Chooser(model, constraints).Choose(sizes);
}

}  // namespace onnx_fuse::inputs
