// The ops of decoders, as docs/format.md defines them.

#include <algorithm>
#include <limits>

#include "src/program/blocked.h"
#include "src/program/decoder_ops.h"
#include "tests/engine/reference/reference.h"

namespace onnx_fuse::engine::reference {
namespace {

using program::Op;
using program::Type;

constexpr double kUlp = 0x1p-23;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Number kUnknown = {0, kInfinity};

Dims WithLastTwo(Dims at, int64_t row, int64_t column) {
  at.at(at.size() - 2) = row;
  at.back() = column;
  return at;
}

Number BlockedWeight(const Step& step, int64_t k, int64_t column) {
  const auto layout = program::Blocked::Of(step.instruction.integers);
  const auto stored = [&](int operand, int64_t index) {
    const Array& array = step.Operand(operand);
    return At(array, {column / 16, index / array.dims[3], column % 16, index % array.dims[3]}).value;
  };
  const auto code = [&](int operand, int64_t index) {
    const int64_t bit = index * layout.bits;
    return static_cast<int>(stored(operand, bit / 8)) >> bit % 8 & ((1 << layout.bits) - 1);
  };
  const bool has_zeros = step.instruction.operands.size() > program::kBlockedZeros;
  const int zero = has_zeros ? code(program::kBlockedZeros, k / layout.block) : layout.DefaultZero();
  const double value =
      (code(program::kBlockedCodes, k) - zero) * stored(program::kBlockedScales, k / layout.block);
  return {value, std::abs(value) * kUlp};
}

// To the nearest 127th of the block's largest magnitude. Near a tie it may go either way.
Number RoundedInBlock(const Number& x, const Number& largest) {
  if (!largest.IsKnown()) return kUnknown;
  const double unit = largest.value / 127;
  if (unit < 1e-30 || largest.error > 0) return {x.value, x.error + largest.Largest() / 127};
  const double whole = std::nearbyint(x.value / unit);
  const bool is_tie = std::abs(x.value / unit - whole) > 0.4999;
  return {whole * unit, (is_tie ? unit : 0) + 4 * kUlp * std::abs(x.value)};
}

Number MatMulBlocked(const Step& step, const Dims& at, int64_t index) {
  const auto layout = program::Blocked::Of(step.instruction.integers);
  const std::span row(step.Operand(0).numbers.data() + index / layout.columns * layout.depth, layout.depth);
  Sum sum;
  for (int64_t first = 0; first < layout.depth; first += layout.block) {
    const auto block = row.subspan(first, std::min(layout.block, layout.depth - first));
    Number largest;
    for (const Number& x : block)
      largest = {std::max(largest.value, std::abs(x.value)), std::max(largest.error, x.error)};
    for (int64_t k = 0; k < std::ssize(block); ++k)
      sum.Add(step.instruction.integers.back() != 0 ? RoundedInBlock(block[k], largest) : block[k],
              BlockedWeight(step, first + k, at.back()));
  }
  return sum.Total();
}

Number GatherBlocked(const Step& step, const Dims& at, int64_t index) {
  const int64_t columns = program::Blocked::Of(step.instruction.integers).columns;
  const auto column = static_cast<int64_t>(step.Operand(0).numbers[index / step.dims.back()].value);
  if (column < -columns || column >= columns) return kUnknown;
  return BlockedWeight(step, at.back(), column < 0 ? column + columns : column);
}

Number Rotary(const Step& step, const Dims& at) {
  const Array& x = step.Operand(program::kRotated);
  const Dims& table = step.Operand(program::kCosines).dims;
  const int64_t row = at.end()[-2];
  const int64_t i = at.back();
  if (i >= 2 * table[1]) return At(x, at);
  const Number given = At(step.Operand(program::kPositions), at);
  const double position =
      given.value + static_cast<double>(step.instruction.integers[program::kPositionStep] != 0 ? row : 0);
  if (given.error > 0 || position < 0 || position >= static_cast<double>(table[0])) return kUnknown;
  const bool interleaved = step.instruction.integers[program::kInterleaved] != 0;
  const Dims angle = {static_cast<int64_t>(position), interleaved ? i / 2 : i % table[1]};
  const int64_t other = interleaved ? i ^ 1 : (i + table[1]) % (2 * table[1]);
  const double sine = At(step.Operand(program::kSines), angle).value;
  Sum sum;
  sum.Add(At(x, at), At(step.Operand(program::kCosines), angle));
  sum.Add(At(x, WithLastTwo(at, row, other)), {other > i ? -sine : sine});
  return sum.Total();
}

Number Append(const Step& step, const Dims& at) {
  const Number start = At(step.Operand(program::kStart), at);
  const Array& past = step.Operand(program::kPast);
  const Array& added = step.Operand(program::kAdded);
  if (start.error > 0 || start.value < 0 || start.value > static_cast<double>(past.dims.end()[-2]))
    return kUnknown;
  const int64_t row = at.end()[-2] - static_cast<int64_t>(start.value);
  if (row < 0) return At(past, at);
  return row < added.dims.end()[-2] ? At(added, WithLastTwo(at, row, at.back())) : Number{};
}

Number Score(const Step& step, const Dims& at, int64_t key, Type rounding) {
  const Array& q = step.Operand(program::kQueries);
  const Number scale = step.Operand(program::kScale).numbers[0];
  Sum product;
  for (int64_t k = 0; k < q.dims.back(); ++k) {
    Sum scaled;
    scaled.Add(At(q, WithLastTwo(at, at.end()[-2], k)), scale);
    product.Add(RoundedTo(rounding, scaled.Total()),
                RoundedTo(rounding, At(step.Operand(program::kKeys), WithLastTwo(at, key, k))));
  }
  Number score = product.Total();
  if (const Number cap = step.Operand(program::kCap).numbers[0]; cap.value != 0 || cap.error > 0)
    score = {cap.value * std::tanh(score.value), cap.Largest() * (score.error + 8 * kUlp) + cap.error};
  for (int i = program::kBiases; i < std::ssize(step.instruction.operands); ++i) {
    const Number bias = At(step.Operand(i), WithLastTwo(at, at.end()[-2], key));
    score.value += bias.value;
    if (bias.value != -kInfinity) score.error += bias.error + kUlp * std::abs(score.value);
  }
  return score;
}

Number Attention(const Step& step, const Dims& at) {
  const Type rounding = step.instruction.integers[program::kMayRound] != 0 ? Type::kBF16 : Type::kF32;
  const Number first = At(step.Operand(program::kFirstPosition), at);
  const Number count = At(step.Operand(program::kKeyCount), at);
  if (first.error + count.error > 0) return kUnknown;
  const double position = std::trunc(first.value) + static_cast<double>(at.end()[-2]);
  const auto window = static_cast<double>(step.instruction.integers[program::kWindow]);
  std::vector<std::pair<int64_t, Number>> scores;
  double largest = -kInfinity;
  for (int64_t key = 0; key < step.Operand(program::kKeys).dims.end()[-2]; ++key) {
    const auto j = static_cast<double>(key);
    if (j >= std::trunc(count.value) || j > position || (window > 0 && j <= position - window)) continue;
    const Number score = Score(step, at, key, rounding);
    if (score.value == -kInfinity) continue;
    if (!score.IsKnown() || score.error > 1) return kUnknown;
    largest = std::max(largest, scores.emplace_back(key, score).second.value);
  }
  if (scores.empty()) return {};
  Sum total;
  Sum weighted;
  for (const auto& [key, score] : scores) {
    const double below = largest - score.value;
    const Number weight = {std::exp(-below),
                           std::exp(-below) * (std::expm1(score.error) + (16 + 2 * below) * kUlp) + 0x1p-99};
    total.Add(weight);
    weighted.Add(RoundedTo(rounding, weight),
                 RoundedTo(rounding, At(step.Operand(program::kValues), WithLastTwo(at, key, at.back()))));
  }
  const Number a = weighted.Total();
  const Number b = total.Total();
  if (b.error >= b.value) return kUnknown;
  const double value = a.value / b.value;
  return {value, (a.error + std::abs(value) * b.error) / (b.value - b.error) + 4 * kUlp * std::abs(value)};
}

}  // namespace

Number DecoderElement(const Step& step, const Dims& at, int64_t index) {
  switch (step.instruction.op) {
    case Op::kMatMulBlocked:
      return MatMulBlocked(step, at, index);
    case Op::kGatherBlocked:
      return GatherBlocked(step, at, index);
    case Op::kRotary:
      return Rotary(step, at);
    case Op::kAppend:
      return Append(step, at);
    default:
      return Attention(step, at);
  }
}

}  // namespace onnx_fuse::engine::reference
