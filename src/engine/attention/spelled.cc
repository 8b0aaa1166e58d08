// Finds attention that a program spells out, working back from its last product.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/engine/attention/routine.h"
#include "src/engine/attention/softmax.h"
#include "src/engine/attention/stages.h"
#include "src/engine/attention/tile.h"
#include "src/engine/loops/storage.h"
#include "src/program/shape_rules.h"

namespace onnx_fuse::engine {
namespace {

using program::BatchOf;
using program::Instruction;
using program::OpClass;

bool IsFreeProduct(Op op) { return op == Op::kMatMul || op == Op::kMatMulBF16; }

class Match {
 public:
  explicit Match(StagedProgram& staged) : staged_(staged) {}

  std::optional<int> From(const Instruction& last, const Dims& shape) {
    const int weights = staged_.Operand(last, 0);
    scores_shape_ = staged_.Shape(weights);
    if (program::ElementCount(scores_shape_) == 0 ||
        !std::equal(shape.begin(), shape.end() - 1, scores_shape_.begin(), scores_shape_.end() - 1))
      return std::nullopt;
    const std::optional<int> scores = UnderSoftmax(UnderNaNGuard(UnderReshapes(weights)));
    const std::optional<int> product = scores ? UnderModifiers(*scores) : std::nullopt;
    if (!product) return std::nullopt;
    const Instruction first = At(*product);
    if (Shape(first.operands[0]).back() == 0) return std::nullopt;
    found_.form.may_round = first.op == Op::kMatMulBF16 && last.op == Op::kMatMulBF16;
    found_.q = Unscaled(staged_.Operand(first, 0));
    const int transposed_keys = Unscaled(staged_.Operand(first, 1));
    // Few queries would not pay for turning the keys round.
    if (shape.end()[-2] <= kFewRows && !TurnsLastAxis(transposed_keys)) return std::nullopt;
    found_.v = staged_.Operand(last, 1);
    const int64_t repeats = std::gcd(Repeats(transposed_keys), Repeats(found_.v));
    found_.k = Transposed(transposed_keys);
    if (found_.scale.value) {
      const int constant = staged_.Add({.op = Op::kConst, .constant = found_.scale.constant}, {});
      found_.scale.value = staged_.Add({Op::kMul, {*found_.scale.value, constant}}, {});
    }
    if (!std::ranges::all_of(mask_batches_, [&](const Dims& batch) { return batch == BatchOf(shape); }) ||
        BatchOf(Shape(*product)) != BatchOf(shape))
      return AddInOneBatch(BatchOf(Shape(*product)), shape);
    if (!SharesKeys(shape, repeats)) return AddAttention(found_, shape, staged_);
    return staged_.Reshape(AddAttention(found_, GroupHeads(shape, repeats), staged_), shape);
  }

 private:
  const Instruction& At(int value) const { return staged_.At(value); }
  const Dims& Shape(int value) const { return staged_.shapes()[value]; }
  bool IsScalar(int value) const { return program::ElementCount(Shape(value)) == 1; }

  // Whether the value has the scores' matrices, and no reader but those that the match expects.
  bool IsInner(int value, int readers = 1) const {
    const Dims& shape = Shape(value);
    return shape.size() >= 2 && std::equal(shape.end() - 2, shape.end(), scores_shape_.end() - 2) &&
           program::ElementCount(shape) == program::ElementCount(scores_shape_) &&
           staged_.Readers(value) == readers;
  }

  // Some models multiply with the heads in the batch, and give them an axis only to add a mask.
  int UnderReshapes(int value, int readers = 1) const {
    while (ClassOf(At(value).op) == OpClass::kReshape && IsInner(value, readers) &&
           IsInner(At(value).operands[0])) {
      value = At(value).operands[0];
      readers = 1;
    }
    return value;
  }

  // Gives all operands the batch axes of the one that is broadcast along only some of its own.
  std::optional<int> AddInOneBatch(const Dims& product_batch, const Dims& shape) {
    std::vector<std::pair<int*, Dims>> operands = {
        {&found_.q, product_batch}, {&found_.k, product_batch}, {&found_.v, BatchOf(shape)}};
    for (size_t i = 0; i < mask_batches_.size(); ++i)
      operands.emplace_back(&found_.masks[i], mask_batches_[i]);
    const auto matrices = [&](int value) { return program::ElementCount(BatchOf(Shape(value))); };
    std::optional<Dims> chosen;
    for (const auto& [value, batch] : operands) {
      if (matrices(*value) == 1 || matrices(*value) == program::ElementCount(batch)) continue;
      if (chosen && *chosen != batch) return std::nullopt;
      chosen = batch;
    }
    const auto with_matrix_of = [](Dims batch, const Dims& dims) {
      batch.insert(batch.end(), dims.begin() + std::ssize(BatchOf(dims)), dims.end());
      return batch;
    };
    const Dims common = chosen.value_or(BatchOf(shape));
    for (const auto& [value, batch] : operands) {
      if (batch != common)
        *value =
            staged_.Reshape(*value, with_matrix_of(matrices(*value) == 1 ? Dims() : common, Shape(*value)));
    }
    return staged_.Reshape(AddAttention(found_, with_matrix_of(common, shape), staged_), shape);
  }

  std::optional<float> ConstantOf(int value) const {
    while (IsView(At(value).op)) value = At(value).operands[0];
    return At(value).op == Op::kConst ? std::optional(At(value).constant) : std::nullopt;
  }

  // where(isnan(p), 0, p), which PyTorch adds for queries that see nothing.
  int UnderNaNGuard(int value) {
    const Instruction& where = At(value);
    if (where.op != Op::kWhere || !IsInner(value) || ConstantOf(where.operands[1]) != 0.0f) return value;
    const Instruction& test = At(where.operands[0]);
    if (test.op != Op::kIsNaN || test.operands[0] != where.operands[2] || !IsInner(where.operands[0]))
      return value;
    found_.form.blind = AttentionForm::Blind::kZeroAsForNaNScores;
    return where.operands[2];
  }

  std::optional<int> UnderSoftmax(int value) const {
    if (!IsInner(value, found_.form.blind == AttentionForm::Blind::kNaN ? 1 : 2)) return std::nullopt;
    const std::optional<int> scores = SoftmaxInput(staged_.Unstaged(value), staged_);
    return scores && IsInner(*scores, 2) ? std::optional(UnderReshapes(*scores, 2)) : std::nullopt;
  }

  bool ComesFromProduct(int value, int steps = 8) const {
    const Instruction& instruction = At(UnderReshapes(value));
    if (IsFreeProduct(instruction.op)) return true;
    return steps > 0 && ClassOf(instruction.op) == OpClass::kElementwise &&
           std::ranges::any_of(instruction.operands, [&](int operand) {
             return IsInner(operand) && ComesFromProduct(operand, steps - 1);
           });
  }

  // Of the operands from `first` on, which are two: the one that carries the scores, and the other.
  std::pair<int, int> ScoresAndOther(const Instruction& instruction, int first = 0) const {
    const int a = instruction.operands[first];
    const int b = instruction.operands[first + 1];
    return IsInner(a) && ComesFromProduct(a) ? std::pair(a, b) : std::pair(b, a);
  }

  bool TakeMask(int mask, MaskStep step) {
    if (found_.masks.size() == kMostMasks) return false;
    found_.masks.insert(found_.masks.begin(), mask);
    found_.form.masks.insert(found_.form.masks.begin(), step);
    return true;
  }

  // Steps through an op that is the floor, a mask or the cap. They must come in the form's order.
  std::optional<int> UnderModifier(const Instruction& instruction) {
    AttentionForm& form = found_.form;
    if (found_.cap.constant != 0 || ClassOf(instruction.op) != OpClass::kElementwise ||
        instruction.operands.size() < 2)
      return std::nullopt;
    const auto [scores, other] = ScoresAndOther(instruction, instruction.op == Op::kWhere ? 1 : 0);
    const std::optional<float> constant = ConstantOf(other);
    if (instruction.op == Op::kAdd && TakeMask(other, {})) return scores;
    if (!constant || std::isnan(*constant)) return std::nullopt;
    if (instruction.op == Op::kMax && form.masks.empty()) {
      form.floor = std::max(form.floor, *constant);
      return scores;
    }
    const auto kind =
        other == instruction.operands[1] ? MaskStep::Kind::kFillWhere : MaskStep::Kind::kFillUnless;
    if (instruction.op == Op::kWhere && TakeMask(instruction.operands[0], {kind, *constant})) return scores;
    if (instruction.op == Op::kMul && At(scores).op == Op::kTanh && IsInner(scores) && *constant != 0) {
      found_.cap.constant = *constant;
      return At(scores).operands[0];
    }
    return std::nullopt;
  }

  // Returns the first product.
  std::optional<int> UnderModifiers(int value) {
    while (const std::optional<int> under = UnderModifier(At(value))) {
      mask_batches_.insert(mask_batches_.begin(), found_.masks.size() - mask_batches_.size(),
                           BatchOf(Shape(value)));
      value = UnderReshapes(*under);
      if (!IsInner(value)) return std::nullopt;
    }
    while (const std::optional<int> under = UnderScale(value)) {
      value = UnderReshapes(*under);
      if (!IsInner(value)) return std::nullopt;
    }
    return IsFreeProduct(At(value).op) ? std::optional(value) : std::nullopt;
  }

  // Moves a product with one number, or a quotient, into the scale.
  std::optional<int> UnderScale(int value) {
    const Instruction instruction = At(value);
    if (instruction.op != Op::kMul && instruction.op != Op::kDiv) return std::nullopt;
    const bool swapped = instruction.op == Op::kMul && !IsScalar(instruction.operands[1]);
    const int scaled = instruction.operands[swapped ? 1 : 0];
    const int factor = instruction.operands[swapped ? 0 : 1];
    if (!IsScalar(factor) || Shape(scaled) != Shape(value)) return std::nullopt;
    Number& scale = found_.scale;
    if (const std::optional<float> constant = ConstantOf(factor)) {
      const float joined =
          instruction.op == Op::kMul ? scale.constant * *constant : scale.constant / *constant;
      if (!std::isnormal(joined)) return std::nullopt;
      scale.constant = joined;
    } else {
      const int so_far = scale.value ? *scale.value : staged_.Add({.op = Op::kConst, .constant = 1}, {});
      scale.value = staged_.Add({instruction.op, {so_far, staged_.Reshape(factor, {})}}, {});
    }
    return scaled;
  }

  int Unscaled(int value) {
    if (const std::optional<int> under = UnderScale(value)) return Unscaled(*under);
    if (!IsView(At(value).op)) return value;
    Instruction view = At(value);
    const int source = view.operands[0];
    view.operands[0] = Unscaled(source);
    return view.operands[0] == source ? value : staged_.Add(std::move(view), staged_.Shape(value));
  }

  bool TurnsLastAxis(int value) const {
    for (; IsView(At(value).op); value = At(value).operands[0]) {
      const Instruction& view = At(value);
      const size_t rank = view.integers.size();
      if (view.op == Op::kTranspose && rank > 0 &&
          program::Axis(view.integers.back(), rank) + 1 != static_cast<int>(rank))
        return true;
    }
    return false;
  }

  static Dims LastTwoSwapped(size_t rank) {
    Dims order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[rank - 2], order[rank - 1]);
    return order;
  }

  int Transposed(int value) {
    Dims shape = Shape(value);
    std::swap(shape.at(shape.size() - 2), shape.at(shape.size() - 1));
    return staged_.Add({Op::kTranspose, {value}, LastTwoSwapped(shape.size())}, shape);
  }

  // The matrices of the value come in runs of this many equal ones, as when heads share their keys.
  int64_t Repeats(int value) const {
    const Instruction& view = At(value);
    const Dims& shape = Shape(value);
    if (!IsView(view.op) || shape.size() < 3) return 1;
    const int source = view.operands[0];
    const Dims& before = Shape(source);
    if (view.op == Op::kExpand || view.op == Op::kExpandTo)
      return before.size() < 3 || before.end()[-3] == 1 ? shape.end()[-3] : 1;
    const bool keeps_matrices =
        ClassOf(view.op) == OpClass::kReshape
            ? before.size() >= 2 && std::equal(shape.end() - 2, shape.end(), before.end() - 2)
            : view.op == Op::kTranspose && view.integers == LastTwoSwapped(shape.size());
    return keeps_matrices ? Repeats(source) : 1;
  }

  bool SharesKeys(const Dims& shape, int64_t repeats) const {
    return repeats > 1 && shape.end()[-3] % repeats == 0 && Shape(found_.k).end()[-3] == shape.end()[-3] &&
           Shape(found_.v).end()[-3] == shape.end()[-3];
  }

  // Gives the heads that share keys an axis of their own. Returns the result's shape with it.
  Dims GroupHeads(const Dims& shape, int64_t repeats) {
    const auto grouped = [&](Dims dims) {
      if (dims.size() < 3) return dims;
      const int64_t inner = std::min(dims.end()[-3], repeats);
      dims.end()[-3] /= inner;
      dims.insert(dims.end() - 2, inner);
      return dims;
    };
    const auto group = [&](int& value) { value = staged_.Reshape(value, grouped(Shape(value))); };
    group(found_.q);
    std::ranges::for_each(found_.masks, group);
    for (int* shared : {&found_.k, &found_.v}) {
      group(*shared);
      Dims first = Shape(*shared);
      first.at(first.size() - 3) = 1;
      *shared = staged_.Add({Op::kSlice, {*shared}, {-3, 0, 1, 1}}, first);
    }
    return grouped(shape);
  }

  StagedProgram& staged_;
  Dims scores_shape_;
  AttentionOperands found_{};
  std::vector<Dims> mask_batches_;  // Of the scores where each mask meets them.
};

}  // namespace

std::optional<int> StageSpelledAttention(const Instruction& instruction, const Dims& shape,
                                         StagedProgram& staged) {
  return IsFreeProduct(instruction.op) ? Match(staged).From(instruction, shape) : std::nullopt;
}

}  // namespace onnx_fuse::engine
