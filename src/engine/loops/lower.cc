#include "src/engine/loops/lower.h"

#include <algorithm>
#include <map>
#include <optional>

#include "src/engine/loops/epilogue.h"
#include "src/engine/loops/indexing.h"
#include "src/engine/loops/storage.h"
#include "src/engine/machine/tuning.h"

namespace onnx_fuse::engine {
namespace {

using program::Instruction;
using program::OpClass;
using program::Program;

// Works from the last value to the first, so that all readers of a value are known when its turn comes.
class Lowering {
 public:
  Lowering(const Program& program, std::span<const Dims> shapes, const Machine& machine,
           const RoutineFactory& make_routine)
      : program_(program), shapes_(shapes), tuning_(machine) {
    for (int value = 0; value < std::ssize(shapes); ++value) {
      const bool is_shape = At(value).op == Op::kInput && DecidesShapes(At(value).type);
      sizes_.push_back(is_shape ? 0 : program::ElementCount(shapes[value]));
    }
    stored_ = ChooseStored(program, sizes_);
    buffer_of_.assign(shapes.size(), -1);
    sinks_.resize(shapes.size());
    MakeRoutines(machine, make_routine);
    int port = 0;
    for (int value = 0; value < std::ssize(shapes); ++value) {
      if (At(value).op != Op::kInput) continue;
      buffer_of_[value] = AddBuffer({Buffer::Role::kInput, At(value).type, sizes_[value], port++});
      result_.traffic += result_.buffers.back().Bytes();
    }
    for (const auto& [value, type] : program.outputs) result_.traffic += sizes_[value] * Info(type).bytes;
    port = 0;
    for (const auto& [value, type] : program.outputs) AddOutput(value, type, port++);
  }

  Loops Run() && {
    for (int value = static_cast<int>(shapes_.size()) - 1; value >= 0; --value) {
      if (sizes_[value] > 0) LowerValue(value);
    }
    std::ranges::reverse(result_.loops);
    for (Loop& loop : result_.loops) loop.Coalesce();
    return std::move(result_);
  }

 private:
  // Where a value's elements are written or reduced.
  struct Sink {
    int buffer;
    Index index;
  };

  // A value that the loop under construction already has at some position.
  struct Emitted {
    int value;
    Index position;
    int expression;
  };

  // A routine, with the ops after it that it applies.
  struct Planned {
    int value;
    RoutineLoop loop;
    Epilogue epilogue;
  };

  const Instruction& At(int value) const { return program_.instructions[value]; }
  Index Whole(int value) const { return {0, ContiguousStrides(shapes_[value])}; }
  bool IsMapped(int value) const {
    return IsView(At(value).op) ||
           (ClassOf(At(value).op) == OpClass::kElementwise && !routines_.contains(value));
  }

  // The later of two routines gets the Add that joins them, since the earlier one's result is ready by then.
  void MakeRoutines(const Machine& machine, const RoutineFactory& make_routine) {
    EpilogueFinder epilogues(program_, shapes_);
    for (int value = static_cast<int>(shapes_.size()) - 1; value >= 0; --value) {
      if (!IsRoutine(At(value).op) || sizes_[value] == 0 || ConstantOf(value)) continue;
      RoutineLoop loop = make_routine({program_, shapes_, value, machine});
      EpilogueMatch match{value};
      if (loop.routine->traits().takes_epilogue)
        match = epilogues.Take(value, [&](int operand) { return SuitsAnEpilogue(operand, value); });
      stored_[match.last] = true;
      routines_[match.last] = {value, std::move(loop), match.epilogue};
    }
  }

  bool SuitsAnEpilogue(int operand, int routine) const {
    const int source = UnderViews(operand);
    // The first output may be meant to overwrite the first input, which a routine's partial sums cannot do.
    if (source == 0 && sizes_[source] == sizes_[routine]) return false;
    return !ConstantOf(source) && ClassOf(At(source).op) != OpClass::kGather &&
           StoredType(source) == Type::kF32;
  }

  int UnderViews(int value) const {
    while (IsView(At(value).op)) value = At(value).operands[0];
    return value;
  }

  int AddBuffer(const Buffer& buffer) {
    result_.buffers.push_back(buffer);
    return static_cast<int>(result_.buffers.size()) - 1;
  }

  void AddOutput(int value, Type type, int port) {
    Buffer buffer{Buffer::Role::kOutput, type, sizes_[value], port};
    buffer.streamed = type == Type::kF32 && result_.traffic > tuning_.streaming_traffic &&
                      buffer.Bytes() > tuning_.streaming_traffic / 4;
    const int output = AddBuffer(buffer);
    const bool readable = !(buffer.streamed && IsMapped(value));
    if (readable && stored_[value] && buffer_of_[value] < 0 && !ConstantOf(value) &&
        ClassOf(At(value).op) != OpClass::kReduction && StoredType(value) == type) {
      buffer_of_[value] = output;
    } else {
      sinks_[value].push_back({output, Whole(value)});
    }
  }

  Type StoredType(int value) const {
    if (const auto found = routines_.find(value); found != routines_.end())
      return found->second.loop.result_type;
    switch (At(value).op) {
      case Op::kInput:
        return At(value).type;
      case Op::kToUint8:
        return Type::kU8;
      case Op::kToInt8:
        return Type::kI8;
      case Op::kToBFloat16:
        return Type::kBF16;
      default:
        return Type::kF32;
    }
  }

  int BufferOf(int value) {
    if (buffer_of_[value] < 0) {
      Buffer buffer{Buffer::Role::kTemporary, StoredType(value), sizes_[value]};
      if (ClassOf(At(value).op) == OpClass::kReduction) buffer.reduction = At(value).op;
      buffer_of_[value] = AddBuffer(buffer);
    }
    return buffer_of_[value];
  }

  // The one number that fills a value, if the shapes alone tell.
  std::optional<float> ConstantOf(int value) const {
    const Instruction& instruction = At(value);
    if (instruction.op == Op::kConst) return instruction.constant;
    if (instruction.op == Op::kCount) {
      const Dims& dims = shapes_[instruction.operands[0]];
      int64_t count = 1;
      for (const int64_t axis : instruction.integers) count *= dims[program::Axis(axis, dims.size())];
      // The mean of nothing is 0, as in ONNX Runtime.
      return static_cast<float>(std::max<int64_t>(count, 1));
    }
    if (instruction.operands.empty() || sizes_[instruction.operands[0]] > 0) return std::nullopt;
    if (ClassOf(instruction.op) == OpClass::kReduction) return Identity(instruction.op);
    if (IsProduct(instruction.op)) return 0.0f;
    return std::nullopt;
  }

  void LowerValue(int value) {
    const Instruction& instruction = At(value);
    const bool computes = IsMapped(value) && stored_[value];
    if (computes && buffer_of_[value] >= 0) sinks_[value].push_back({buffer_of_[value], Whole(value)});
    if (!sinks_[value].empty()) AddMapLoop(value, computes, sinks_[value]);
    if (buffer_of_[value] < 0) return;
    if (const auto found = routines_.find(value); found != routines_.end()) {
      AddRoutineLoop(value, found->second);
    } else if (ClassOf(instruction.op) == OpClass::kReduction) {
      const int source = instruction.operands[0];
      sinks_[source].push_back({buffer_of_[value], BroadcastIndex(shapes_[value], shapes_[source])});
    } else if (ClassOf(instruction.op) == OpClass::kConcat) {
      AddConcatLoops(value);
    }
  }

  // Builds loop_ until an attempt gets through without asking for a split.
  template <typename Attempt>
  void Build(Loop start, Attempt attempt) {
    for (;; start.SplitAxis(split_->axis, split_->inner)) {
      loop_ = start;
      emitted_.clear();
      split_.reset();
      attempt();
      if (!split_) return;
    }
  }

  Index PositionOf(int access) const {
    return {loop_.accesses[access].offset, loop_.accesses[access].strides};
  }

  // The first access of each new loop only tracks the position in the value through splits.
  void AddMapLoop(int value, bool compute, const std::vector<Sink>& sinks) {
    Loop start{shapes_[value], {{-1, 0, Whole(value).strides}}};
    for (const Sink& sink : sinks)
      start.accesses.push_back({sink.buffer, sink.index.offset, sink.index.strides, true});
    Build(std::move(start), [&] {
      const Index position = PositionOf(0);
      loop_.accesses.erase(loop_.accesses.begin());
      compute ? Compute(value, position) : Read(value, position);
    });
    result_.loops.push_back(std::move(loop_));
  }

  void AddConcatLoops(int value) {
    const int axis = program::Axis(At(value).integers[0], shapes_[value].size());
    Sink sink{buffer_of_[value], Whole(value)};
    for (const int piece : At(value).operands) {
      if (sizes_[piece] > 0) AddMapLoop(piece, false, {sink});
      sink.index.offset += shapes_[piece][axis] * sink.index.strides[axis];
    }
  }

  void AddRoutineLoop(int value, const Planned& planned) {
    const RoutineLoop& wanted = planned.loop;
    Loop start{.extents = wanted.extents,
               .accesses = {{buffer_of_[value], 0, wanted.result_strides, true}},
               .routine = wanted.routine,
               .epilogue = planned.epilogue};
    for (const Reading& reading : wanted.readings)
      start.accesses.push_back({-1, 0, reading.strides.empty() ? Dims(start.Rank()) : reading.strides});
    Build(std::move(start), [&] {
      for (int i = 0; i < std::ssize(wanted.readings); ++i) {
        const Reading& reading = wanted.readings[i];
        if (!reading.preparation) ResolveReading(i + 1, At(planned.value).operands[reading.operand], reading);
      }
    });
    for (int i = 0; i < std::ssize(wanted.readings); ++i) {
      if (wanted.readings[i].preparation)
        loop_.accesses[i + 1].buffer = Prepare(planned.value, i, wanted.readings[i]);
    }
    Epilogue& epilogue = loop_.epilogue;
    for (int* operand : {&epilogue.row_scale, &epilogue.column_scale, &epilogue.bias, &epilogue.addend}) {
      if (*operand >= 0) *operand = AddEpilogueAccess(value, *operand);
    }
    result_.loops.push_back(std::move(loop_));
  }

  int Prepare(int routine, int index, const Reading& reading) {
    const Buffer& input = result_.buffers[buffer_of_[At(At(routine).operands[reading.operand]).operands[0]]];
    Preparation& preparation = result_.preparations.emplace_back(*reading.preparation);
    preparation.input = input.port;
    preparation.value = routine;
    preparation.reading = index;
    return AddBuffer({Buffer::Role::kPrepared, Type::kU8, preparation.bytes,
                      static_cast<int>(result_.preparations.size()) - 1});
  }

  int AddEpilogueAccess(int result, int operand) {
    // The result's strides are those of its axes, so a broadcast to it stays affine.
    Index position = std::get<Index>(Compose(loop_.extents, PositionOf(0), shapes_[result],
                                             BroadcastIndex(shapes_[operand], shapes_[result])));
    const int columns = loop_.Rank() - 1 - loop_.routine->traits().depth_axes;
    while (IsView(At(operand).op) && !stored_[operand]) {
      std::optional<Index> source = ThroughView(operand, position);
      if (!source || source->strides[columns] != position.strides[columns]) break;
      position = std::move(*source);
      operand = At(operand).operands[0];
    }
    stored_[operand] = true;
    loop_.accesses.push_back({BufferOf(operand), position.offset, position.strides});
    return static_cast<int>(loop_.accesses.size()) - 1;
  }

  bool IsDense(const Index& position, const Dims& strides) const {
    const size_t added = loop_.Rank() - strides.size();
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (loop_.extents[added + axis] > 1 && position.strides[added + axis] != strides[axis]) return false;
    }
    return true;
  }

  // Points a routine's access past the copy that Normalize made, if the copy would change nothing it needs.
  void ResolveReading(int access, int copy, const Reading& reading) {
    int value = At(copy).operands[0];
    std::optional<Index> position = PositionOf(access);
    for (; position && sizes_[value] > 0 && IsView(At(value).op) && !stored_[value];
         value = At(value).operands[0]) {
      position = ThroughView(value, *position);
    }
    if (split_) return;
    // Splits add axes in front.
    const int unit_axis = reading.unit_axis + loop_.Rank() - static_cast<int>(reading.strides.size());
    if (position && stored_[value] && !ConstantOf(value) &&
        reading.type.value_or(StoredType(value)) == StoredType(value) &&
        (!reading.is_dense || IsDense(*position, reading.strides)) &&
        (reading.unit_axis < 0 || position->strides[unit_axis] == 1 || loop_.extents[unit_axis] == 1)) {
      loop_.accesses[access] = {BufferOf(value), position->offset, position->strides, false,
                                reading.may_be_result};
      return;
    }
    loop_.accesses[access].buffer = BufferOf(copy);
    result_.buffers[buffer_of_[copy]].type = reading.type.value_or(Type::kF32);
  }

  // Nothing if the position is not affine. If a split of the loop would mend that, asks for it.
  std::optional<Index> Follow(int value, const Index& position, const Index& in_source) {
    std::variant<Index, Split> composed = Compose(loop_.extents, position, shapes_[value], in_source);
    if (Index* index = std::get_if<Index>(&composed)) return std::move(*index);
    const Split& split = std::get<Split>(composed);
    if (split.inner > 0 && loop_.MaySplit(split.axis) && !split_) split_ = split;
    return std::nullopt;
  }

  std::optional<Index> ThroughView(int view, const Index& position) {
    if (ClassOf(At(view).op) == OpClass::kReshape) return position;
    return Follow(view, position, ViewIndex(At(view), shapes_[At(view).operands[0]], shapes_[view]));
  }

  int Append(const Expression& expression) {
    loop_.body.push_back(expression);
    return static_cast<int>(loop_.body.size()) - 1;
  }

  // Adds a value to the loop's body, by whichever means its readers get it.
  int Read(int value, const Index& position) {
    if (split_) return 0;
    for (const Emitted& emitted : emitted_) {
      if (emitted.value == value && emitted.position == position) return emitted.expression;
    }
    int expression = -1;
    if (const std::optional<float> constant = ConstantOf(value)) {
      expression = Append({Op::kConst, {}, *constant});
    } else if (!stored_[value]) {
      expression = Compute(value, position);
    }
    if (split_) return 0;
    if (expression < 0) {
      stored_[value] = true;
      loop_.accesses.push_back({BufferOf(value), position.offset, position.strides});
      expression = Append({Op::kInput, {static_cast<int>(loop_.accesses.size()) - 1}});
    }
    emitted_.push_back({value, position, expression});
    return expression;
  }

  // Adds a view or an elementwise op to the body. Returns -1 if this loop cannot reach its operands by
  // strides, which never happens in a value's own loop.
  int Compute(int value, const Index& position) {
    const Instruction& instruction = At(value);
    if (IsView(instruction.op)) {
      const std::optional<Index> source = ThroughView(value, position);
      return source ? Read(instruction.operands[0], *source) : -1;
    }
    std::array<std::optional<Index>, 3> positions;
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const int operand = instruction.operands[i];
      if (sizes_[operand] == sizes_[value]) continue;
      positions[i] = Follow(value, position, BroadcastIndex(shapes_[operand], shapes_[value]));
      if (!positions[i]) return -1;
    }
    Expression expression{instruction.op};
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      expression.operands[i] = Read(instruction.operands[i], positions[i] ? *positions[i] : position);
    }
    return instruction.op == Op::kCopy ? expression.operands[0] : Append(expression);
  }

  const Program& program_;
  std::span<const Dims> shapes_;
  Tuning tuning_;
  std::map<int, Planned> routines_;  // By the value that each gives.
  std::vector<int64_t> sizes_;
  std::vector<bool> stored_;
  std::vector<int> buffer_of_;  // Made when the first reader asks.
  std::vector<std::vector<Sink>> sinks_;
  Loops result_;

  Loop loop_;
  std::vector<Emitted> emitted_;
  std::optional<Split> split_;
};

}  // namespace

Loops LowerToLoops(const Program& program, std::span<const Dims> shapes, const Machine& machine,
                   const RoutineFactory& make_routine) {
  return Lowering(program, shapes, machine, make_routine).Run();
}

}  // namespace onnx_fuse::engine
