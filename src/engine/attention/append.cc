#include "src/engine/attention/append.h"

#include <algorithm>
#include <cstring>

#include "src/engine/loops/indexing.h"
#include "src/program/decoder_ops.h"
#include "src/program/text.h"

namespace onnx_fuse::engine {
namespace {

enum Axis : uint8_t { kRows, kColumns, kPastRows, kAddedRows, kOwnAxes };
enum Operand : uint8_t { kResult, kPast, kAdded, kStart };

class Append final : public Routine {
 public:
  explicit Append(const OwnAxes& extents)
      : Routine({.name = "append", .own_axes = kOwnAxes, .depth_axes = 2}), extents_(extents) {}

  // A cache that does not grow is taken to be updated in place.
  int64_t Cost(const OwnAxes& extents) const override {
    constexpr int64_t kCopyCycles = 12;
    return extents[kRows] > extents[kPastRows] ? kCopyCycles
                                               : kCopyCycles * extents[kAddedRows] / extents[kRows];
  }

  OwnAxes ChooseTile(const Sharing& sharing) const override {
    OwnAxes tile = sharing.extents;
    if (Cost(tile) > 0) tile[kRows] = DivideUp(tile[kRows], sharing.wanted_tiles);
    return tile;
  }

  int64_t Unit(int axis) const override { return axis == kColumns ? extents_[kColumns] : 1; }

  void Run(const Call& call) const override {
    const int64_t start = StartOf(call);
    const int64_t first = call.origin[kRows];
    const int64_t end = first + call.size[kRows];
    const int64_t bytes = extents_[kColumns] * Info(Type::kF32).bytes;
    const auto target = [&](int64_t row) {
      return call.data[kResult] + (row - first) * call.strides[kResult][kRows];
    };
    const auto copy = [&](Operand operand, Axis axis, int64_t at, int64_t count) {
      const int64_t stride = call.strides[operand][axis];
      const int64_t stop = std::min(end, at + count);
      const bool is_dense = stride == bytes && call.strides[kResult][kRows] == bytes;
      for (int64_t row = std::max(first, at), run; row < stop; row += run) {
        run = is_dense ? stop - row : 1;
        std::memcpy(target(row), call.data[operand] + (row - at) * stride, run * bytes);
      }
    };
    const bool in_place = target(first) == call.data[kPast] + first * call.strides[kPast][kPastRows];
    if (!in_place) copy(kPast, kPastRows, 0, start);
    copy(kAdded, kAddedRows, start, extents_[kAddedRows]);
    for (int64_t row = std::max(first, start + extents_[kAddedRows]); !in_place && row < end; ++row)
      std::memset(target(row), 0, bytes);
  }

 private:
  int64_t StartOf(const Call& call) const {
    const double start = *reinterpret_cast<const float*>(call.data[kStart]);
    const int64_t latest = std::min(extents_[kPastRows], extents_[kRows] - extents_[kAddedRows]);
    if (start >= 0 && start <= static_cast<double>(latest)) return static_cast<int64_t>(start);
    throw program::Error("cannot write " + std::to_string(extents_[kAddedRows]) +
                         " positions from position " + program::FloatText(static_cast<float>(start)) +
                         " on, in a cache that has " + std::to_string(extents_[kPastRows]) +
                         " and is to have " + std::to_string(extents_[kRows]));
  }

  OwnAxes extents_;
};

}  // namespace

RoutineLoop AppendLoop(const Request& request) {
  const Dims& result = request.ResultShape();
  const int outer = static_cast<int>(result.size()) - 2;
  const OwnAxes own = {result[outer], result.back(), request.Shape(program::kPast)[outer],
                       request.Shape(program::kAdded)[outer]};
  RoutineLoop loop{std::make_shared<Append>(own), result, ContiguousStrides(result)};
  loop.extents.insert(loop.extents.end(), {own[kPastRows], own[kAddedRows]});
  loop.result_strides.resize(outer + kOwnAxes);
  for (const auto& [operand, rows] :
       {std::pair(program::kPast, kPastRows), std::pair(program::kAdded, kAddedRows)}) {
    Dims strides = ContiguousStrides(request.Shape(operand));
    strides.resize(outer + kOwnAxes);
    std::swap(strides[outer + kRows], strides[outer + rows]);
    loop.readings.push_back({.operand = operand,
                             .strides = std::move(strides),
                             .unit_axis = outer + kColumns,
                             .type = Type::kF32,
                             .may_be_result = operand == program::kPast});
  }
  Dims strides = BroadcastIndex(request.Shape(program::kStart), result).strides;
  strides.resize(outer + kOwnAxes);
  loop.readings.push_back({program::kStart, std::move(strides), -1, Type::kF32});
  return loop;
}

std::optional<int> StageGrowingCache(const program::Instruction& instruction, const Dims& shape,
                                     StagedProgram& staged) {
  constexpr int64_t kMostExactRows = 1 << 24;
  constexpr int64_t kFewestColumns = 16;
  constexpr int64_t kPastPerAdded = 4;
  const int axis = static_cast<int>(shape.size()) - 2;
  if (instruction.op != Op::kConcat || instruction.operands.size() != 2 || axis < 2 ||
      program::Axis(instruction.integers[0], shape.size()) != axis || shape.back() < kFewestColumns)
    return std::nullopt;
  const int past = instruction.operands[program::kPast];
  const int added = instruction.operands[program::kAdded];
  const int64_t rows = staged.Shape(past)[axis];
  if (staged.At(past).op != Op::kInput || staged.At(past).type != Type::kF32 || rows > kMostExactRows ||
      rows == shape[axis] || rows < kPastPerAdded * (shape[axis] - rows))
    return std::nullopt;
  const int start = staged.Add({.op = Op::kConst, .constant = static_cast<float>(rows)}, {});
  return staged.AddStage({past, added, start}, shape, AppendLoop);
}

}  // namespace onnx_fuse::engine
