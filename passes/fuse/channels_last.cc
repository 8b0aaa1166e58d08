#include "passes/fuse/channels_last.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "src/program/shapes.h"

namespace onnx_fuse::fuse {
namespace {

using program::Instruction;
using program::Op;
using program::OpClass;
using program::Program;
using Axes = std::vector<int64_t>;

Axes FirstAxes(int count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// Each value of the old program is made in one order of its axes, and in the other once something asks for
// that.
class Sinking {
 public:
  Sinking(const Program& program, std::span<const int> input_ranks)
      : program_(program), input_ranks_(input_ranks) {}

  Program Run() && {
    for (const Instruction& instruction : program_.instructions) {
      const int rank = RankOf(instruction);
      values_.push_back(instruction.op == Op::kTranspose ? Transposed(instruction, rank)
                                                         : Emitted(instruction, rank));
    }
    for (const auto& [value, type] : program_.outputs) result_.outputs.push_back({Plain(value), type});
    return WithoutDeadCode(result_);
  }

 private:
  struct Forms {
    int rank;
    int plain = -1;
    int last = -1;  // The value, transposed to channels-last.
    bool is_made_last = false;
  };

  int RankOf(const Instruction& instruction) {
    if (instruction.op == Op::kInput) return input_ranks_[next_input_++];
    if (ClassOf(instruction.op) == OpClass::kLeaf) return 0;
    const auto count = static_cast<int>(instruction.integers.size());
    if (instruction.op == Op::kReshape || instruction.op == Op::kTranspose) return count;
    if (instruction.op == Op::kFlatten) return 2;
    const int first = values_[instruction.operands.front()].rank;
    const int last = values_[instruction.operands.back()].rank;
    if (instruction.op == Op::kReshapeTo || instruction.op == Op::kReshapeLike) return last;
    if (std::ranges::any_of(instruction.operands, [&](int operand) { return values_[operand].rank < 0; }))
      return -1;
    if (instruction.op == Op::kSqueeze) return first - count;
    if (instruction.op == Op::kUnsqueeze) return first + count;
    if (instruction.op == Op::kExpand) return std::max(first, count);
    if (instruction.op == Op::kGather) return first + last - 1;
    if (instruction.op == Op::kGatherPacked) return first + 1;
    if (IsImageOp(instruction.op) || instruction.op == Op::kMatMulPacked ||
        instruction.op == Op::kMatMulInteger || instruction.op == Op::kHadamard)
      return first;
    if (IsRoutine(instruction.op)) return -1;
    int rank = 0;
    for (const int operand : instruction.operands) rank = std::max(rank, values_[operand].rank);
    return rank;
  }

  int Plain(int value) {
    Forms& forms = values_[value];
    if (forms.plain < 0) forms.plain = Transpose(forms.last, ToChannelsFirst(forms.rank));
    return forms.plain;
  }

  // As an operand of an op on images of this rank.
  int Last(int value, int rank) {
    Forms& forms = values_[value];
    if (forms.rank == 0) return Plain(value);
    if (forms.rank < rank) {
      const int widened = result_.Add({Op::kUnsqueeze, {Plain(value)}, FirstAxes(rank - forms.rank)});
      return Transpose(widened, ToChannelsLast(rank));
    }
    if (forms.last < 0) forms.last = Transpose(forms.plain, ToChannelsLast(rank));
    return forms.last;
  }

  Forms Transposed(const Instruction& transpose, int rank) {
    const int source = transpose.operands[0];
    Axes order = transpose.integers;
    const bool is_image = rank == 3 || rank == 4;
    if (values_[source].is_made_last && values_[source].rank == rank) {
      for (int64_t& axis : order) axis = ToChannelsFirst(rank)[axis];
      const int last = values_[source].last;
      return {rank, order == FirstAxes(rank) ? last : Transpose(last, order)};
    }
    if (is_image && order == ToChannelsFirst(rank)) return {rank, -1, Plain(source), true};
    return {rank, Transpose(Plain(source), order)};
  }

  int Transpose(int value, const Axes& order) {
    const auto [found, is_new] = transposes_.try_emplace({value, order});
    if (is_new) found->second = result_.Add({Op::kTranspose, {value}, order});
    return found->second;
  }

  Forms Emitted(Instruction instruction, int rank) {
    const OpClass op_class = ClassOf(instruction.op);
    const bool names_axes = op_class == OpClass::kReduction || instruction.op == Op::kCount;
    const bool names_axis = instruction.op == Op::kSlice || op_class == OpClass::kConcat;
    const int image_rank = instruction.op == Op::kCount ? values_[instruction.operands[0]].rank : rank;
    const auto is_last = [&](int operand) {
      return values_[operand].is_made_last && values_[operand].rank == image_rank;
    };
    const bool moves = (op_class == OpClass::kElementwise || names_axes || names_axis) &&
                       std::ranges::any_of(instruction.operands, is_last);
    for (int& operand : instruction.operands) operand = moves ? Last(operand, image_rank) : Plain(operand);
    if (!moves) return {rank, result_.Add(std::move(instruction))};
    for (int64_t& axis : std::span(instruction.integers).first(names_axis ? 1 : instruction.integers.size()))
      axis = ToChannelsFirst(image_rank)[program::Axis(axis, image_rank)];
    // Summing each row first lets the sum run on a convolution's tiles, which hold whole rows.
    if (op_class == OpClass::kReduction && image_rank == 4 &&
        std::ranges::is_permutation(instruction.integers, Axes{1, 2}))
      instruction = {instruction.op, {result_.Add({instruction.op, instruction.operands, {2}})}, {1}};
    const int made = result_.Add(std::move(instruction));
    return rank == image_rank ? Forms{rank, -1, made, true} : Forms{rank, made};
  }

  const Program& program_;
  std::span<const int> input_ranks_;
  size_t next_input_ = 0;
  Program result_;
  std::vector<Forms> values_;
  std::map<std::pair<int, Axes>, int> transposes_;
};

}  // namespace

Axes ToChannelsLast(int rank) {
  Axes order = FirstAxes(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Axes ToChannelsFirst(int rank) {
  Axes order = FirstAxes(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

bool MakesImageOfPixels(const Node& node) {
  return node.Is("Transpose") && node.Ints("perm") == ToChannelsFirst(4);
}

Program KeepChannelsLast(const Program& program, std::span<const int> ranks) {
  return Sinking(program, ranks).Run();
}

}  // namespace onnx_fuse::fuse
