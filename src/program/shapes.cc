#include "src/program/shapes.h"

#include <algorithm>
#include <string>

#include "src/program/decoder_ops.h"
#include "src/program/panels.h"
#include "src/program/recurrence.h"
#include "src/program/shape_rules.h"
#include "src/program/windows.h"

namespace onnx_fuse::program {
namespace {

// Far past any real tensor, and low enough that byte offsets and their sums cannot overflow.
constexpr int64_t kMaxElements = int64_t{1} << 44;

std::string Text(const Dims& dims) {
  std::string text = "[";
  for (const int64_t dim : dims) text += (text.size() > 1 ? "," : "") + std::to_string(dim);
  return text + "]";
}

Dims Reshape(const Dims& source, const Dims& target, bool zero_is_a_size) {
  Dims result = target;
  int64_t* inferred = nullptr;
  for (size_t i = 0; i < result.size(); ++i) {
    if (result[i] == -1 && inferred == nullptr) {
      inferred = &result[i];
      *inferred = 1;
    } else if (result[i] == 0 && !zero_is_a_size) {
      if (i >= source.size()) Mismatch("reshape", source, "to", target);
      result[i] = source[i];
    }
  }
  if (inferred != nullptr) {
    // As in ONNX Runtime, dimensions that are zero on both sides cancel.
    const auto nonzero_count = [](Dims dims) {
      std::erase(dims, 0);
      return ElementCount(dims);
    };
    *inferred =
        (ElementCount(result) == 0 ? nonzero_count(source) : ElementCount(source)) / nonzero_count(result);
  }
  if (ElementCount(result) != ElementCount(source)) Mismatch("reshape", source, "to", target);
  return result;
}

std::vector<bool> AxisSet(const std::vector<int64_t>& axes, size_t rank) {
  std::vector<bool> set(rank);
  for (const int64_t axis : axes) {
    if (set[Axis(axis, rank)]) throw Error("an axis is repeated in " + Text(axes));
    set[Axis(axis, rank)] = true;
  }
  return set;
}

Dims Squeeze(const Dims& source, const std::vector<int64_t>& axes) {
  const std::vector<bool> dropped = AxisSet(axes, source.size());
  Dims result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (dropped[i] && source[i] != 1) Mismatch("squeeze", source, "at", axes);
    if (!dropped[i]) result.push_back(source[i]);
  }
  return result;
}

Dims Unsqueeze(const Dims& source, const std::vector<int64_t>& axes) {
  Dims result;
  auto next = source.begin();
  for (const bool added : AxisSet(axes, source.size() + axes.size())) result.push_back(added ? 1 : *next++);
  return result;
}

Dims Flatten(const Dims& source, int64_t axis) {
  const auto cut = source.begin() + (axis == std::ssize(source) ? axis : Axis(axis, source.size()));
  return {ElementCount({source.begin(), cut}), ElementCount({cut, source.end()})};
}

Dims Transpose(const Dims& source, const std::vector<int64_t>& order) {
  if (order.size() != source.size()) Mismatch("transpose", source, "by", order);
  AxisSet(order, source.size());
  Dims result;
  for (const int64_t axis : order) result.push_back(source[Axis(axis, source.size())]);
  return result;
}

Dims Concat(const Instruction& concat, const std::vector<Dims>& shapes) {
  // As in ONNX Runtime, an empty piece need not fit the others, such as a cache that was made for another
  // batch.
  const auto full =
      std::ranges::find_if(concat.operands, [&](int piece) { return ElementCount(shapes[piece]) > 0; });
  const Dims& model = shapes[full != concat.operands.end() ? *full : concat.operands[0]];
  Dims result = model;
  const int axis = Axis(concat.integers[0], result.size());
  int64_t length = 0;
  for (const int operand : concat.operands) {
    const Dims& piece = shapes[operand];
    if (piece.size() == result.size()) result[axis] = piece[axis];
    if (piece != result && (piece.size() != result.size() || piece[axis] != 0))
      Mismatch("concatenate", model, "with", piece);
    length += piece[axis];
  }
  result[axis] = length;
  return result;
}

Dims MatMul(const Dims& a, const Dims& b) {
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2]) Mismatch("multiply", a, "by", b);
  Dims result = Broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  result.insert(result.end(), {a[a.size() - 2], b.back()});
  return result;
}

Dims MatMulPacked(const Dims& a, const Dims& weight, Type weight_type, int64_t columns) {
  if (a.size() < 2 || (weight_type == Type::kBF16 && a.back() % 2 != 0) ||
      weight != Panels{weight_type, a.back(), ElementCount({columns})}.Shape()) {
    Mismatch("multiply", a, "by the packed", weight);
  }
  Dims result = a;
  result.back() = columns;
  return result;
}

// Of an integer product: one for its left operand, and for its weights one, or one for each column.
void CheckZeroPoints(const Instruction& product, const std::vector<Dims>& shapes, const Dims& result) {
  const Dims& left = shapes[product.operands[2]];
  const Dims& right = shapes[product.operands[3]];
  if (ElementCount(left) != 1 || (ElementCount(right) != 1 && ElementCount(right) != result.back()))
    Mismatch("use the zero points", left, "and", right);
}

Dims Infer(const Program& program, const Instruction& instruction, const std::vector<Dims>& shapes) {
  if (instruction.op == Op::kConst) return {};
  const std::vector<int64_t>& integers = instruction.integers;
  Dims first = shapes[instruction.operands.front()];
  const Dims& last = shapes[instruction.operands.back()];
  if (IsImageOp(instruction.op)) {
    first = InferImageShape(program, instruction, shapes);
    if (instruction.op == Op::kConvInteger) CheckZeroPoints(instruction, shapes, first);
    return first;
  }
  switch (instruction.op) {
    case Op::kCount:
      AxisSet(integers, first.size());
      return {};
    case Op::kSum:
    case Op::kMean:
    case Op::kReduceMax:
    case Op::kReduceMin:
      for (const int64_t axis : integers) first[Axis(axis, first.size())] = 1;
      return first;
    case Op::kReshape:
      return Reshape(first, integers, false);
    case Op::kReshapeTo:
      return Reshape(first, last, integers[0] != 0);
    case Op::kReshapeLike:
      return Reshape(first, last, true);
    case Op::kFlatten:
      return Flatten(first, integers[0]);
    case Op::kSqueeze:
      return Squeeze(first, integers);
    case Op::kUnsqueeze:
      return Unsqueeze(first, integers);
    case Op::kTranspose:
      return Transpose(first, integers);
    case Op::kSlice: {
      const SliceRange range = ResolveSlice(instruction, first);
      first[range.axis] = range.count;
      return first;
    }
    case Op::kExpand:
      return Broadcast(first, integers);
    case Op::kConcat:
      return Concat(instruction, shapes);
    case Op::kGather:
      if (first.empty()) throw Error("cannot gather from a scalar");
      first.erase(first.begin());
      first.insert(first.begin(), last.begin(), last.end());
      return first;
    case Op::kGatherPacked:
      if (last != Panels{program.Source(instruction.operands[1]).type, ElementCount({integers[0]}),
                         ElementCount({integers[1]})}
                      .Shape())
        Mismatch("find a matrix of", integers, "in the packed", last);
      first.push_back(integers[0]);
      return first;
    case Op::kMatMul:
    case Op::kMatMulBF16:
      return MatMul(first, last);
    case Op::kMatMulPacked:
    case Op::kMatMulInteger:
      first = MatMulPacked(first, shapes[instruction.operands[1]],
                           program.Source(instruction.operands[1]).type, integers[0]);
      if (instruction.op == Op::kMatMulInteger) CheckZeroPoints(instruction, shapes, first);
      return first;
    case Op::kGru:
    case Op::kLstm:
      return RecurrenceOf(instruction, shapes).ResultShape();
    case Op::kHadamard:
      if (first.empty() || first.back() % kHadamardBlock != 0)
        Mismatch("rotate", first, "in blocks of", {kHadamardBlock});
      return first;
    case Op::kMatMulBlocked:
    case Op::kGatherBlocked:
    case Op::kRotary:
    case Op::kAppend:
    case Op::kAttention:
      return DecoderOpShape(instruction, shapes);
    default:  // Elementwise ops and kExpandTo.
      for (size_t i = 1; i < instruction.operands.size(); ++i) {
        if (first != shapes[instruction.operands[i]])
          first = Broadcast(first, shapes[instruction.operands[i]]);
      }
      return first;
  }
}

}  // namespace

[[noreturn]] void Mismatch(std::string_view verb, const Dims& a, std::string_view joint, const Dims& b) {
  throw Error("cannot " + std::string(verb) + " " + Text(a) + " " + std::string(joint) + " " + Text(b));
}

Dims Broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  auto dim = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    if (*dim != other && *dim != 1 && other != 1) Mismatch("broadcast", a, "with", b);
    if (*dim == 1) *dim = other;
    ++dim;
  }
  return result;
}

Dims BatchOf(const Dims& matrices) {
  return {matrices.begin(), matrices.end() - std::min<size_t>(matrices.size(), 2)};
}

int64_t ElementCount(const Dims& dims) {
  int64_t nonzero = 1;
  bool empty = false;
  for (const int64_t dim : dims) {
    if (dim < 0) throw Error("the shape " + Text(dims) + " has a negative dimension");
    empty |= dim == 0;
    if (__builtin_mul_overflow(nonzero, std::max<int64_t>(dim, 1), &nonzero) || nonzero > kMaxElements) {
      throw Error("the shape " + Text(dims) + " is too large");
    }
  }
  return empty ? 0 : nonzero;
}

int Axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw Error("axis " + std::to_string(axis) + " is out of range for rank " + std::to_string(rank));
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

SliceRange ResolveSlice(const Instruction& slice, const Dims& source) {
  const int axis = Axis(slice.integers[0], source.size());
  const int64_t size = source[axis];
  const int64_t step = std::clamp(slice.integers[3], -size - 1, size + 1);
  if (step == 0) throw Error("a slice's step is 0");
  if (size == 0) return {axis, 0, 0, 1};
  const auto position = [size](int64_t index, int64_t low, int64_t high) {
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const int64_t start = position(slice.integers[1], 0, step > 0 ? size : size - 1);
  const int64_t end =
      step > 0 ? position(slice.integers[2], 0, size) : position(slice.integers[2], -1, size - 1);
  const int64_t count = std::max<int64_t>(0, (end - start + step + (step > 0 ? -1 : 1)) / step);
  return {axis, start, count, count > 1 ? step : 1};
}

std::vector<Dims> InferShapes(const Program& program, std::span<const Dims> inputs) {
  std::vector<Dims> shapes;
  shapes.reserve(program.instructions.size());
  size_t next_input = 0;
  for (const Instruction& instruction : program.instructions) {
    const bool is_input = instruction.op == Op::kInput;
    if (is_input && next_input == inputs.size()) throw Error("the node has fewer inputs than its program");
    shapes.push_back(is_input ? inputs[next_input++] : Infer(program, instruction, shapes));
    if (shapes.back().size() > kMaxRank) throw Error("a tensor's rank is above " + std::to_string(kMaxRank));
    if (!is_input || !DecidesShapes(instruction.type)) ElementCount(shapes.back());
  }
  return shapes;
}

}  // namespace onnx_fuse::program
