#include "tests/engine/reference/reference.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "tests/engine/reference/elementwise.h"

namespace onnx_fuse::engine::reference {
namespace {

using program::Instruction;
using program::Op;
using program::OpClass;
using program::Type;

constexpr double kUlp = 0x1p-23;
constexpr double kSmallestNormal = std::numeric_limits<float>::min();
constexpr Number kUnknown = {0, std::numeric_limits<double>::infinity()};

bool IsFloat32(double value) { return value == static_cast<float>(value); }

// Steps through all coordinates in row-major order. Returns false after the last.
bool Advance(Dims& at, const Dims& dims) {
  for (size_t axis = at.size(); axis-- > 0; at[axis] = 0) {
    if (++at[axis] < dims[axis]) return true;
  }
  return false;
}

// Broadcasts, so `at` may have more axes.
int64_t Flat(const Dims& dims, const Dims& at) {
  int64_t index = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis)
    index = index * dims[axis] + (dims[axis] == 1 ? 0 : at[at.size() - dims.size() + axis]);
  return index;
}

// Whether the ends of a range of operands could miss what the op does within it.
bool MayHideAJump(Op op, const Number* operands, int count) {
  using enum Op;
  for (const Op smooth :
       {kCopy, kAdd, kSub, kMul, kMin, kMax, kClip, kNeg, kAbs, kExp, kRelu, kLeakyRelu, kToUint8, kToInt8}) {
    if (op == smooth) return false;
  }
  const bool periodic = op == kSin || op == kCos || op == kTan;
  const double error = operands[0].error + operands[1].error;
  if (error > 0 && (op == kMod || op == kPow ||
                    (op == kEqual && std::abs(operands[0].value - operands[1].value) <= error)))
    return true;
  return std::any_of(operands, operands + count, [&](const Number& x) {
    return x.error > std::abs(x.value) / 8 || (periodic && x.error > 1e-3);
  });
}

Number Elementwise(const Step& step, const Dims& at) {
  const Op op = step.instruction.op;
  const int count = Info(op).operands;
  Number x[3];
  for (int i = 0; i < count; ++i) {
    x[i] = At(step.Operand(i), at);
    const bool is_truth = (x[i].value == 0 && !std::signbit(x[i].value)) || x[i].value == 1;
    if (!x[i].IsKnown() || (Info(op).signature == program::Signature::kLogic && !is_truth)) return kUnknown;
  }
  const Bound& bound = BoundOf(op);
  const double value = bound.exact(x[0].value, x[1].value, x[2].value);
  double spread = 0;
  const bool is_exact = x[0].error + x[1].error + x[2].error == 0;
  for (int corner = 0; !is_exact && corner < 1 << count; ++corner) {
    const auto end = [&](int i) { return x[i].value + ((corner >> i & 1) != 0 ? x[i].error : -x[i].error); };
    const double other = bound.exact(end(0), end(1), end(2));
    if (!std::isfinite(other)) return kUnknown;
    spread = std::max(spread, std::abs(other - value));
  }
  if (!std::isfinite(value) || MayHideAJump(op, x, count)) return kUnknown;
  if (is_exact && bound.ulps <= 0.5 && IsFloat32(value)) return {value};
  // The bounds of the activations are for attributes near 1.
  const double scale = Info(op).attributes.empty() ? 1 : 8 * (1 + x[0].Largest()) * (1 + x[1].Largest());
  const double rounding = bound.ulps == 0 && spread == 0
                              ? 0
                              : (bound.ulps + 1) * kUlp * (std::abs(value) + spread) + kSmallestNormal;
  const double twice_rounded =
      op == Op::kHardSigmoid || op == Op::kHardSwish ? 2 * kUlp * (1 + x[0].Largest()) : 0;
  return {value, 1.5 * spread + scale * (rounding + bound.absolute + twice_rounded)};
}

Number Reduction(const Step& step, Dims at) {
  const Array& source = step.Operand(0);
  const Op op = step.instruction.op;
  Dims reduced(source.dims.size(), 1);
  for (const int64_t axis : step.instruction.integers) {
    const int index = program::Axis(axis, reduced.size());
    reduced[index] = source.dims[index];
  }
  const int64_t count = program::ElementCount(reduced);
  if (op == Op::kCount) return {static_cast<double>(static_cast<float>(std::max<int64_t>(count, 1)))};
  if (count == 0) return op == Op::kSum || op == Op::kMean ? Number{} : kUnknown;
  const double sign = op == Op::kReduceMin ? -1 : 1;
  Sum sum;
  Number best = {-std::numeric_limits<double>::infinity()};
  const Dims first = at;
  Dims offset(reduced.size());
  do {
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = first[axis] + offset[axis];
    const Number& x = At(source, at);
    if (!x.IsKnown()) return kUnknown;
    sum.Add(x);
    best = {std::max(best.value, sign * x.value), std::max(best.error, x.error)};
  } while (Advance(offset, reduced));
  if (op == Op::kReduceMax || op == Op::kReduceMin) return {sign * best.value, best.error};
  const Number total = sum.Total();
  if (op == Op::kSum) return total;
  const auto divisor = static_cast<double>(count);
  return {total.value / divisor, (total.error + 2 * kUlp * total.Largest()) / divisor + kSmallestNormal};
}

Number View(const Step& step, Dims at) {
  const Array& source = step.Operand(0);
  const Instruction& instruction = step.instruction;
  if (instruction.op == Op::kSlice) {
    const program::SliceRange range = ResolveSlice(instruction, source.dims);
    at[range.axis] = range.start + at[range.axis] * range.step;
  } else if (instruction.op == Op::kTranspose) {
    const Dims moved = at;
    for (size_t axis = 0; axis < at.size(); ++axis)
      at[program::Axis(instruction.integers[axis], at.size())] = moved[axis];
  }
  return At(source, at);
}

Number Concat(const Step& step, Dims at) {
  const int axis = program::Axis(step.instruction.integers[0], at.size());
  int piece = 0;
  while (at[axis] >= step.Operand(piece).dims[axis]) at[axis] -= step.Operand(piece++).dims[axis];
  return At(step.Operand(piece), at);
}

Number Gather(const Step& step, int64_t index) {
  const Array& table = step.Operand(0);
  const int64_t width = program::ElementCount({table.dims.begin() + 1, table.dims.end()});
  const auto row = static_cast<int64_t>(step.Operand(1).numbers[index / width].value);
  // Only a lookup that no output needs gets this far with such an index.
  if (row < -table.dims[0] || row >= table.dims[0]) return kUnknown;
  return table.numbers[(row < 0 ? row + table.dims[0] : row) * width + index % width];
}

Number GatherPacked(const Step& step, int64_t index) {
  const int64_t depth = step.instruction.integers[0];
  const int64_t columns = step.instruction.integers[1];
  const auto column = static_cast<int64_t>(step.Operand(0).numbers[index / depth].value);
  if (column < -columns || column >= columns) return kUnknown;
  return step.Weight(index % depth, column < 0 ? column + columns : column);
}

Number MatMul(const Step& step, const Dims& at) {
  const Op op = step.instruction.op;
  const bool packed = op == Op::kMatMulPacked || op == Op::kMatMulInteger;
  const bool rounds = op == Op::kMatMulBF16 ||
                      (packed && step.program.Source(step.instruction.operands[1]).type == Type::kBF16);
  Dims left = at;
  Dims right = at;
  Sum sum;
  for (int64_t k = 0; k < step.Operand(0).dims.back(); ++k) {
    left.back() = right[right.size() - 2] = k;
    Number a = At(step.Operand(0), left);
    Number b = packed ? step.Weight(k, at.back()) : At(step.Operand(1), right);
    if (op == Op::kMatMulInteger)
      std::tie(a, b) = std::pair(step.LessLeftZero(a), step.LessWeightZero(b, at.back()));
    sum.Add(rounds ? RoundedTo(Type::kBF16, a) : a, op == Op::kMatMulBF16 ? RoundedTo(Type::kBF16, b) : b);
  }
  return sum.Total();
}

Number Hadamard(const Step& step, int64_t index) {
  const int64_t column = index % program::kHadamardBlock;
  Sum sum;
  for (int64_t k = 0; k < program::kHadamardBlock; ++k)
    sum.Add(step.Operand(0).numbers[index - column + k],
            {std::popcount<uint64_t>(k & column) % 2 == 0 ? 1.0 : -1.0});
  return sum.Total();
}

Number Element(const Step& step, const Dims& at, int64_t index) {
  const Op op = step.instruction.op;
  switch (op) {
    case Op::kConst:
      return {step.instruction.constant};
    case Op::kCount:
      return Reduction(step, at);
    case Op::kGather:
      return Gather(step, index);
    case Op::kGatherPacked:
      return GatherPacked(step, index);
    case Op::kMatMul:
    case Op::kMatMulBF16:
    case Op::kMatMulPacked:
    case Op::kMatMulInteger:
      return MatMul(step, at);
    case Op::kMatMulBlocked:
      return DecoderElement(step, at, index);
    case Op::kHadamard:
      return Hadamard(step, index);
    default:
      break;
  }
  switch (ClassOf(op)) {
    case OpClass::kElementwise:
      return Elementwise(step, at);
    case OpClass::kReduction:
      return Reduction(step, at);
    case OpClass::kReshape:
      return step.Operand(0).numbers[index];
    case OpClass::kView:
      return View(step, at);
    case OpClass::kConcat:
      return Concat(step, at);
    case OpClass::kRoutine:
      return DecoderElement(step, at, index);
    case OpClass::kConv:
    case OpClass::kWindow:
      return ImageElement(step, at);
    default:
      throw std::logic_error(std::string(Info(op).text) + " has no reference");
  }
}

template <typename T>
double Load(const char* address) {
  T element;
  std::memcpy(&element, address, sizeof(T));
  return static_cast<double>(element);
}

double DecodeElement(Type type, const char* address) {
  switch (type) {
    case Type::kF32:
      return Load<float>(address);
    case Type::kF16: {
      const auto bits = static_cast<int>(Load<uint16_t>(address));
      const int exponent = bits >> 10 & 31;
      const double magnitude =
          exponent == 31 ? INFINITY
                         : std::ldexp((bits & 1023) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
      return bits >> 15 != 0 ? -magnitude : magnitude;
    }
    case Type::kBF16:
      return std::bit_cast<float>(static_cast<uint32_t>(Load<uint16_t>(address)) << 16);
    case Type::kBool:
      return *address != 0 ? 1 : 0;
    case Type::kU8:
      return Load<uint8_t>(address);
    case Type::kI8:
      return Load<int8_t>(address);
    case Type::kI32:
      return static_cast<float>(Load<int32_t>(address));
    default:
      return static_cast<float>(Load<int64_t>(address));
  }
}

// A zero point that is computed is cut to a whole number in range.
Number Less(const Number& number, const Number& zero, Type range) {
  if (zero.error > 0 || !zero.IsKnown()) return kUnknown;
  const double lowest = range == Type::kU8 ? 0 : -128;
  return {number.value - std::trunc(std::clamp(zero.value, lowest, lowest + 255)), number.error};
}

}  // namespace

const Number& At(const Array& array, const Dims& at) { return array.numbers[Flat(array.dims, at)]; }

void Sum::Add(const Number& a, const Number& b) {
  total_.value += a.value * b.value;
  total_.error +=
      a.IsKnown() && b.IsKnown() ? a.error * b.Largest() + b.error * std::abs(a.value) : kUnknown.error;
  magnitude_ += a.Largest() * b.Largest();
  ++terms_;
}

Number Sum::Total() const {
  if (!Number{magnitude_, total_.error}.IsKnown()) return kUnknown;
  return {total_.value,
          total_.error + static_cast<double>(terms_ + 1) * (kUlp / 2 * magnitude_ + kSmallestNormal)};
}

Number RoundedTo(Type type, const Number& number) {
  if (!number.IsKnown()) return kUnknown;
  if (type == Type::kF32) return number;
  if (type == Type::kBool)
    return number.error > 0 && std::abs(number.value) <= number.error ? kUnknown
                                                                      : Number{number.value != 0 ? 1.0 : 0.0};
  if (type == Type::kF16)
    return number.Largest() > 65000
               ? kUnknown
               : Number{number.value, number.error + number.Largest() * 0x1p-11 + 0x1p-25};
  if (type == Type::kBF16) return {number.value, number.error + number.Largest() * 0x1p-8 + kSmallestNormal};
  const auto round = [&](double x) {
    return BoundOf(type == Type::kU8 ? Op::kToUint8 : Op::kToInt8).exact(x, 0, 0);
  };
  return {round(number.value), round(number.value + number.error) - round(number.value - number.error)};
}

Array Decode(Type type, const Dims& dims, const void* data) {
  Array array{dims};
  const int64_t count = DecidesShapes(type) ? 0 : program::ElementCount(dims);
  for (int64_t i = 0; i < count; ++i)
    array.numbers.push_back({DecodeElement(type, static_cast<const char*>(data) + i * Info(type).bytes)});
  return array;
}

Number Step::Weight(int64_t k, int64_t column) const {
  const Array& packed = Operand(1);
  const int64_t group = packed.dims.size() == 4 ? packed.dims[3] : 1;
  return packed.numbers[((column / 16 * packed.dims[1] + k / group) * 16 + column % 16) * group + k % group];
}

Number Step::LessLeftZero(const Number& number) const {
  const Type type = instruction.integers.back() != 0 ? Type::kI8 : Type::kU8;
  return Less(RoundedTo(type, number), Operand(2).numbers[0], type);
}

Number Step::LessWeightZero(const Number& number, int64_t column) const {
  return Less(number, Operand(3).numbers[Operand(3).numbers.size() == 1 ? 0 : column], Type::kI8);
}

std::vector<Array> Evaluate(const program::Program& program, std::span<const Dims> inputs,
                            std::span<const void* const> data) {
  const std::vector<Dims> shapes = InferShapes(program, inputs);
  std::vector<Array> values;
  auto next_input = data.begin();
  for (const Instruction& instruction : program.instructions) {
    const Dims& dims = shapes[values.size()];
    if (instruction.op == Op::kInput) {
      values.push_back(Decode(instruction.type, dims, *next_input++));
      continue;
    }
    if (ClassOf(instruction.op) == OpClass::kRecurrent) {
      values.push_back(Recur({program, instruction, values, dims}, shapes));
      continue;
    }
    Array result{dims, std::vector<Number>(program::ElementCount(dims))};
    Step step{program, instruction, values, dims};
    for (size_t i = 0; IsImageOp(instruction.op) && i < step.Operand(0).numbers.size(); ++i) {
      const Number& input = step.Operand(0).numbers[i];
      step.largest_input = std::max(step.largest_input, input.IsKnown() ? input.Largest() : kUnknown.error);
    }
    Dims at(dims.size());
    for (int64_t i = 0; i < std::ssize(result.numbers); ++i, Advance(at, dims))
      result.numbers[i] = Element(step, at, i);
    values.push_back(std::move(result));
  }
  std::vector<Array> outputs;
  for (const auto& [value, type] : program.outputs) {
    for (Number& number : outputs.emplace_back(values[value]).numbers) number = RoundedTo(type, number);
  }
  return outputs;
}

std::string Mismatch(const Array& expected, const Array& actual, int64_t& checked) {
  if (expected.dims != actual.dims) return "the shapes differ";
  for (size_t i = 0; i < expected.numbers.size(); ++i) {
    const Number& number = expected.numbers[i];
    if (!number.IsKnown()) continue;
    if (number.error <= std::max(std::abs(number.value), 0.25) / 100) ++checked;
    if (std::abs(actual.numbers[i].value - number.value) <= number.error) continue;
    return "element " + std::to_string(i) + " is " + std::to_string(actual.numbers[i].value) + ", not " +
           std::to_string(number.value) + " ± " + std::to_string(number.error);
  }
  return {};
}

}  // namespace onnx_fuse::engine::reference
