#include "src/kernels/lower.h"

#include <algorithm>
#include <optional>

#include "src/kernels/indexing.h"
#include "src/kernels/step.h"
#include "src/kernels/storage.h"

namespace onnx_fuse::kernels {
namespace {

using program::Instruction;
using program::OpClass;
using program::Program;

// With more traffic than this, a large output leaves the last cache before anything reads it.
constexpr int64_t kCacheBytes = 40 << 20;

// bfloat16 is read two elements at a time, along the last axis.
bool IsInPairs(const Index& position) {
  const auto is_even = [](int64_t step) { return step % 2 == 0; };
  return is_even(position.offset) &&
         std::all_of(position.strides.begin(), position.strides.end() - 1, is_even);
}

// Works from the last value to the first, so that all readers of a value are known when its turn comes.
class Lowering {
 public:
  Lowering(const Program& program, std::span<const Dims> shapes) : program_(program), shapes_(shapes) {
    for (int value = 0; value < std::ssize(shapes); ++value) {
      const bool is_shape = At(value).op == Op::kInput && At(value).type == Type::kShape;
      sizes_.push_back(is_shape ? 0 : program::ElementCount(shapes[value]));
    }
    stored_ = ChooseStored(program, sizes_);
    buffer_of_.assign(shapes.size(), -1);
    sinks_.resize(shapes.size());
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

  const Instruction& At(int value) const { return program_.instructions[value]; }
  Index Whole(int value) const { return {0, ContiguousStrides(shapes_[value])}; }
  bool IsMapped(int value) const {
    return IsView(At(value).op) || ClassOf(At(value).op) == OpClass::kElementwise;
  }

  int AddBuffer(const Buffer& buffer) {
    result_.buffers.push_back(buffer);
    return static_cast<int>(result_.buffers.size()) - 1;
  }

  void AddOutput(int value, Type type, int port) {
    Buffer buffer{Buffer::Role::kOutput, type, sizes_[value], port};
    buffer.streamed = type == Type::kF32 && result_.traffic > kCacheBytes && buffer.Bytes() > kCacheBytes / 4;
    const int output = AddBuffer(buffer);
    const bool readable = type == Type::kF32 && !(buffer.streamed && IsMapped(value));
    if (readable && stored_[value] && buffer_of_[value] < 0 && !ConstantOf(value) &&
        ClassOf(At(value).op) != OpClass::kReduction && StoredType(value) == type) {
      buffer_of_[value] = output;
    } else {
      sinks_[value].push_back({output, Whole(value)});
    }
  }

  Type StoredType(int value) const {
    return At(value).op == Op::kGather ? At(At(value).operands[0]).type : Type::kF32;
  }

  int BufferOf(int value) {
    if (buffer_of_[value] < 0) {
      const Op reduction = ClassOf(At(value).op) == OpClass::kReduction ? At(value).op : Op::kCopy;
      buffer_of_[value] =
          AddBuffer({Buffer::Role::kTemporary, StoredType(value), sizes_[value], 0, reduction});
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
    if (ClassOf(instruction.op) == OpClass::kMatMul) return 0.0f;
    return std::nullopt;
  }

  void LowerValue(int value) {
    const Instruction& instruction = At(value);
    const bool computes = IsMapped(value) && stored_[value];
    if (computes && buffer_of_[value] >= 0) sinks_[value].push_back({buffer_of_[value], Whole(value)});
    if (!sinks_[value].empty()) AddMapLoop(value, computes, sinks_[value]);
    if (buffer_of_[value] < 0) return;
    switch (ClassOf(instruction.op)) {
      case OpClass::kReduction: {
        const int source = instruction.operands[0];
        sinks_[source].push_back({buffer_of_[value], BroadcastIndex(shapes_[value], shapes_[source])});
        return;
      }
      case OpClass::kConcat:
        return AddConcatLoops(value);
      case OpClass::kGather:
        return AddGatherLoop(value);
      case OpClass::kMatMul:
        return AddMatMulLoop(value);
      default:
        return;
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
    Loop start{Loop::Kind::kMap, shapes_[value], {{-1, 0, Whole(value).strides}}};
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

  void AddGatherLoop(int value) {
    const int table = At(value).operands[0];
    const int indices = At(value).operands[1];
    const int64_t width = sizes_[value] / sizes_[indices];
    result_.loops.push_back({.kind = Loop::Kind::kGather,
                             .extents = {sizes_[indices], width},
                             .accesses = {{buffer_of_[table], 0, {0, 1}},
                                          {buffer_of_[indices], 0, {1, 0}},
                                          {buffer_of_[value], 0, {width, 1}, true}},
                             .table_rows = shapes_[table][0]});
  }

  void AddMatMulLoop(int value) {
    const int a = At(value).operands[0];
    const int b = At(value).operands[1];
    const bool packed = At(value).op == Op::kMatMulPacked;
    const int rank = static_cast<int>(shapes_[value].size());
    const int64_t depth = shapes_[a].back();
    Loop start{.kind = Loop::Kind::kMatMul,
               .extents = shapes_[value],
               .packed = packed,
               .may_round = At(value).op == Op::kMatMulBF16};
    start.extents.push_back(depth);
    // Each matrix lacks one of the three axes.
    const auto add_matrix = [&](int matrix, int missing_axis) {
      Dims strides = BroadcastIndex(shapes_[matrix], shapes_[value]).strides;
      strides.back() = 1;
      strides.insert(strides.begin() + missing_axis, 0);
      start.accesses.push_back({-1, 0, strides});
    };
    add_matrix(a, rank - 1);
    if (packed) {
      // A panel that starts at column n starts at element n × depth.
      start.accesses.push_back({buffer_of_[b], 0, Dims(rank + 1)});
      start.accesses[1].strides[rank - 1] = depth;
    } else {
      add_matrix(b, rank - 2);
      std::swap(start.accesses[1].strides[rank - 1], start.accesses[1].strides[rank]);
    }
    start.accesses.push_back({buffer_of_[value], 0, Whole(value).strides, true});
    start.accesses[2].strides.push_back(0);

    const Type a_type = packed && At(b).type == Type::kBF16 ? Type::kBF16 : Type::kF32;
    Build(std::move(start), [&] {
      ResolveMatrix(0, a, loop_.Rank() - 1, a_type);
      if (!packed) ResolveMatrix(1, b, loop_.Rank() - 2, Type::kF32);
    });
    result_.loops.push_back(std::move(loop_));
  }

  // Points a product's access past the copy that Normalize made, if the copy would change nothing it needs.
  void ResolveMatrix(int access, int copy, int unit_axis, Type type) {
    int value = At(copy).operands[0];
    std::optional<Index> position = PositionOf(access);
    for (; position && IsView(At(value).op) && !stored_[value]; value = At(value).operands[0]) {
      position = ThroughView(value, *position);
    }
    if (split_) return;
    const Type source_type = At(value).op == Op::kInput ? At(value).type : StoredType(value);
    if (position && stored_[value] && !ConstantOf(value) && source_type == type &&
        (type == Type::kF32 || IsInPairs(*position)) &&
        (position->strides[unit_axis] == 1 || loop_.extents[unit_axis] == 1)) {
      loop_.accesses[access] = {BufferOf(value), position->offset, position->strides};
      return;
    }
    loop_.accesses[access].buffer = BufferOf(copy);
    result_.buffers[buffer_of_[copy]].type = type;
  }

  // Nothing if the position is not affine. If a split of the loop would mend that, asks for it.
  std::optional<Index> Follow(int value, const Index& position, const Index& in_source) {
    std::variant<Index, Split> composed = Compose(loop_.extents, position, shapes_[value], in_source);
    if (Index* index = std::get_if<Index>(&composed)) return std::move(*index);
    const Split& split = std::get<Split>(composed);
    if (split.inner > 0 && !loop_.IsPinned(split.axis) && !split_) split_ = split;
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

Loops Lower(const Program& program, std::span<const Dims> shapes) { return Lowering(program, shapes).Run(); }

}  // namespace onnx_fuse::kernels
