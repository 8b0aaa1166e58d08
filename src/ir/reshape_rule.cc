// The shape that a Reshape gives. Its target may be computed, and then a size that turns out to be 0 stands
// for the input's size on that axis.
#include <algorithm>

#include "src/ir/operands.h"
#include "src/ir/rules.h"
#include "src/ir/size_meetings.h"

namespace onnx_fuse {
namespace {

// The size that -1 stands for. Equal sizes cancel first, since a product of sums is hard to divide.
Dim Remainder(Shape input, const Shape& others) {
  Dim divisor = 1;
  for (const Dim& size : others) {
    const auto match = std::ranges::find(input, size);
    if (match != input.end() && size != 0) {
      input.erase(match);
    } else {
      divisor = divisor * size;
    }
  }
  const Dim total = Product(input);
  if (std::optional<Dim> quotient = Dim::ExactDiv(total, divisor)) return *quotient;
  const bool divides = !total.is_constant() && divisor.is_constant() && divisor.value() > 0;
  return divides ? Dim::FloorDiv(total, divisor.value()) : Dim::Unknown();
}

// Sizes of which one is 0 whenever `size` is.
Shape Factors(Dim size, Shape candidates) {
  std::ranges::move(size.NamedSymbols(), std::back_inserter(candidates));
  Shape factors;
  for (const Dim& candidate : candidates) {
    const std::optional<Dim> rest = candidate.is_constant() ? std::nullopt : Dim::ExactDiv(size, candidate);
    if (!rest) continue;
    factors.push_back(candidate);
    size = *rest;
  }
  factors.push_back(size);
  std::erase_if(factors, [](const Dim& factor) { return factor.IsAtLeast(1); });
  return factors;
}

bool IsZeroWith(const Dim& size, const Dim& factor) {
  const std::optional<Dim> multiple = Dim::ExactDiv(factor, size);
  return Dim::ExactDiv(size, factor) || (multiple && multiple->IsAtLeast(1)) ||
         SizeMeetings::AreNamesakes(size, factor);
}

class ReshapeRule {
 public:
  ReshapeRule(const Shape& input, Shape target, bool zero_copies)
      : input_(input), target_(std::move(target)), zero_copies_(zero_copies) {
    for (size_t i = 0; i < std::min(input_.size(), target_.size()); ++i) {
      if (zero_copies_ && target_[i] == 0) target_[i] = input_[i];
    }
    divides_ = std::ranges::count(target_, Dim(-1)) > 0;
    const Dim before = Product(input_);
    const Dim after = Product(target_);
    keeps_count_ = !divides_ && (before == after || SizeMeetings::Note(before, after));
  }

  Shape Result() const {
    Shape result = target_;
    Shape known;
    size_t open = 0;
    for (size_t i = 0; i < target_.size(); ++i) {
      if (IsItself(i)) {
        known.push_back(target_[i]);
      } else {
        result[open = i] = Dim::Unknown();
      }
    }
    // Beside a 0, any size gives the same count. With -1 the Reshape then fails.
    const bool determined = divides_ || Product(known).IsAtLeast(1);
    if (known.size() + 1 == target_.size() && determined) result[open] = Remainder(input_, known);
    return result;
  }

 private:
  // Whether the target's element is the result's size whenever the Reshape succeeds.
  bool IsItself(size_t axis) const {
    const Dim& size = target_[axis];
    if (size.is_constant()) return size.value() >= 0;
    // It cannot be -1 if the count is kept without that, or if another size is.
    const bool is_counted = keeps_count_ && (size.IsAtLeast(0) || !size.HasUnknown() || Has(size));
    if (!is_counted && !size.IsAtLeast(0) && !Has(size) && !divides_) return false;
    // A 0 that copies another size changes the count, unless the result is empty anyway.
    if (is_counted && !IsEmptyElsewhereToo(axis)) return true;
    if (!zero_copies_ || axis >= input_.size()) return true;
    return std::ranges::all_of(Factors(size, input_), [&](const Dim& factor) {
      return IsZeroWith(input_[axis], factor) || FailsWithZero(factor);
    });
  }

  // Whether the same 0 would empty another axis. That two different sizes, such as a batch and a length, are
  // both 0 is left out: doubting those would keep the attention of every exported decoder from being fused.
  bool IsEmptyElsewhereToo(size_t axis) const {
    for (const Dim& factor : Factors(target_[axis], input_)) {
      for (size_t i = 0; i < std::min(input_.size(), target_.size()); ++i) {
        if (i != axis && IsZeroWith(target_[i], factor) && !input_[i].IsAtLeast(1)) return true;
      }
    }
    return false;
  }

  bool Has(const Dim& size) const { return std::ranges::count(input_, size) > 0; }

  // A 0 cannot copy an axis that the input lacks, and a -1 cannot stand beside a size of 0.
  bool FailsWithZero(const Dim& factor) const {
    for (size_t i = 0; i < target_.size(); ++i) {
      if (IsZeroWith(target_[i], factor) &&
          (i >= input_.size() || (divides_ && IsZeroWith(input_[i], factor))))
        return true;
    }
    return false;
  }

  const Shape& input_;
  Shape target_;
  bool zero_copies_;
  bool divides_;
  bool keeps_count_;
};

}  // namespace

Types InferReshape(const Node& node) {
  const Value& data = *node.input(0);
  std::optional<Shape> target = ElementsOf(node.input(1));
  const bool zero_copies = node.Int("allowzero", 0) == 0;
  if (!target) return {{data.element_type()}};
  if (data.shape()) return {{data.element_type(), ReshapeRule(*data.shape(), *target, zero_copies).Result()}};
  for (Dim& size : *target) {
    if (!size.IsAtLeast(zero_copies ? 1 : 0)) size = Dim::Unknown();
  }
  return {{data.element_type(), std::move(target)}};
}

}  // namespace onnx_fuse
