#include "src/engine/attention/routine.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "src/engine/attention/tile.h"
#include "src/engine/loops/indexing.h"

namespace onnx_fuse::engine {
namespace {

// The heads are those that share their keys and values. The parts are of the keys, and have more columns than
// the values.
enum Axis : uint8_t { kParts, kHeads, kQueries, kColumns, kKeys, kDepth, kValueColumns, kOwnAxes };
// After these come the masks, and then the Numbers that are not constant.
enum Operand : uint8_t { kResult, kQ, kK, kV, kMasks };

// All of this follows from the shapes, so that a result is the same for any number of threads.
struct Sizes {
  Dims batch;  // Without the heads.
  int64_t heads;
  int64_t queries;
  int64_t columns;
  int64_t keys;
  int64_t depth;

  int64_t Rows() const { return heads * queries; }
  // A part's result must be a small share of what it reads.
  int64_t ShortestPart() const { return std::clamp<int64_t>(16 * Rows(), 64, 2048); }

  // Enough to give a large machine a task for each core.
  int64_t Parts() const {
    constexpr int64_t kWantedTasks = 64;
    constexpr int64_t kRowsPerTask = 64;
    const int64_t tasks = program::ElementCount(batch) * DivideUp(Rows(), kRowsPerTask);
    const uint64_t most = std::max<int64_t>(keys / ShortestPart(), 1);
    return static_cast<int64_t>(
        std::min(std::bit_ceil<uint64_t>(DivideUp(kWantedTasks, tasks)), std::bit_floor(most)));
  }
  int64_t ResultColumns() const {
    return Parts() == 1 ? columns : RoundUp(columns + kPartFields, kCacheLine / sizeof(float));
  }
};

class Attention final : public Routine {
 public:
  Attention(AttentionOperands operands, const Sizes& sizes, const Machine& machine)
      : Routine({.name = sizes.Rows() <= kFewRows ? "attention of few queries" : "attention",
                 .own_axes = kOwnAxes,
                 .depth_axes = kOwnAxes - kKeys}),
        operands_(std::move(operands)),
        sizes_(sizes),
        parts_(sizes.Parts()),
        kernel_(sizes.Rows() <= kFewRows
                    ? FewQueriesKernel(machine)
                    : ManyQueriesKernel(operands_.form.may_round && machine.Has(kAvx512BFloat16), machine)) {}

  // With few rows, the time goes into reading the keys and values.
  int64_t Cost(const OwnAxes& extents) const override {
    constexpr int64_t kRowsPerRead = 8;
    const int64_t work = sizes_.keys * (sizes_.depth + sizes_.columns + 16) / (parts_ * extents[kColumns]);
    return 8 + work + work * kRowsPerRead / sizes_.Rows();
  }

  Objection ObjectTo(const Sharing& sharing) const override {
    const bool is_free = sharing.IsFree(kParts) && (sharing.IsFree(kQueries) || sizes_.Rows() <= kMostRows);
    if (is_free && sharing.batches * (sharing.cut[kQueries] ? sizes_.queries : 1) * parts_ >=
                       std::min(MostTiles(), kEnoughTiles))
      return {};
    return "attention would have too few tiles";
  }

  OwnAxes ChooseTile(const Sharing& sharing) const override {
    OwnAxes tile = sharing.extents;
    const int64_t wanted = sharing.wanted_tiles;
    if (sharing.cut[kParts])
      tile[kParts] = static_cast<int64_t>(std::bit_floor<uint64_t>(DivideUp(parts_, wanted)));
    // Each tile copies the keys and values, which takes rows to pay for.
    const int64_t for_threads = DivideUp(sizes_.Rows(), DivideUp(wanted, parts_ / tile[kParts]));
    const int64_t rows = RoundUp(std::clamp(for_threads, kFewestRows, kMostRows), kernel_.rows_at_once);
    if (sharing.cut[kQueries]) {
      const int64_t unit = kernel_.rows_at_once / std::gcd(kernel_.rows_at_once, sizes_.heads);
      tile[kQueries] =
          EvenTile(sizes_.queries, DivideUp(rows, sizes_.heads), unit * sizes_.heads <= 2 * rows ? unit : 1);
    }
    return tile;
  }

  int64_t Unit(int axis) const override { return axis == kColumns ? sizes_.ResultColumns() : 1; }

  int64_t ScratchBytes(const OwnAxes& tile) const override {
    return kernel_.scratch_bytes(tile[kHeads] * tile[kQueries], sizes_.depth, sizes_.columns);
  }

  void Run(const Call& call) const override {
    int next_number = kMasks + static_cast<int>(operands_.masks.size());
    const auto read = [&](const Number& number) {
      return number.value ? *reinterpret_cast<const float*>(call.data[next_number++]) : number.constant;
    };
    AttentionTile tile{.form = operands_.form,
                       .scale = read(operands_.scale),
                       .cap = read(operands_.cap),
                       .queries = call.size[kQueries],
                       .heads = call.size[kHeads],
                       .q = RowsOf(call, kQ),
                       .k = {FloatsOf(call, kK), Stride(call, kK, kKeys), sizes_.depth},
                       .v = {FloatsOf(call, kV), Stride(call, kV, kKeys), sizes_.columns},
                       .position = Whole(read(operands_.first_position)),
                       .result = RowsOf(call, kResult),
                       .is_part = parts_ > 1,
                       .scratch = call.scratch};
    for (int m = 0; m < std::ssize(operands_.masks); ++m) {
      tile.masks[m] = RowsOf(call, kMasks + m);
      tile.mask_key_strides[m] = sizes_.keys > 1 ? Stride(call, kMasks + m, kKeys) : 0;
    }
    const KeyRange all{0, std::clamp<int64_t>(Whole(read(operands_.key_count)), 0, sizes_.keys)};
    tile.keys = {tile.SeenBy(0, all).begin, tile.SeenBy(sizes_.queries - 1, all).end};
    tile.position += call.origin[kQueries];
    parts_ == 1 ? kernel_.run(tile) : RunParts(call, tile);
  }

 private:
  static constexpr int64_t kFewestRows = 48;
  static constexpr int64_t kMostRows = 320;
  static constexpr int64_t kEnoughTiles = 16;

  static float* FloatsOf(const Call& call, int operand) {
    return reinterpret_cast<float*>(call.data[operand]);
  }
  static int64_t Stride(const Call& call, int operand, Axis axis) {
    return call.strides[operand][axis] / Info(Type::kF32).bytes;
  }
  static QueryRows RowsOf(const Call& call, int operand) {
    return {FloatsOf(call, operand), Stride(call, operand, kHeads), Stride(call, operand, kQueries)};
  }

  static int64_t Whole(float number) {
    constexpr float kFar = 0x1p50f;
    if (std::isnan(number)) throw program::Error("attention's position or count of keys is not a number");
    return static_cast<int64_t>(std::clamp(number, -kFar, kFar));
  }

  int64_t MostTiles() const {
    return program::ElementCount(sizes_.batch) * parts_ * DivideUp(sizes_.Rows(), kFewestRows);
  }

  // A cache may be mostly empty. Fewer parts are then used, and spread evenly.
  void RunParts(const Call& call, AttentionTile& tile) const {
    constexpr int64_t kUnit = 32;
    constexpr int64_t kLongPart = 256;
    const KeyRange all = tile.keys;
    const int64_t length = std::max<int64_t>(all.end - all.begin, 0);
    const int64_t shortest = std::max(sizes_.ShortestPart(), std::min(length / 4, kLongPart));
    const auto used =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(length / shortest, 1, parts_)));
    const int64_t step = parts_ / used;
    const auto start = [&](int64_t part) {
      return all.begin + (part == parts_ ? length : (length * part / parts_ + kUnit / 2) / kUnit * kUnit);
    };
    const int64_t first = call.origin[kParts];
    for (int64_t part = RoundUp(first, step); part < first + call.size[kParts]; part += step) {
      tile.keys = {start(part), start(part + step)};
      tile.result.start = FloatsOf(call, kResult) + (part - first) * Stride(call, kResult, kParts);
      kernel_.run(tile);
      for (int64_t row = 0; part == 0 && row < tile.queries * tile.heads; ++row)
        tile.result.At(row / tile.heads, row % tile.heads)[sizes_.columns + kPartStep] =
            static_cast<float>(step);
    }
  }

  AttentionOperands operands_;
  Sizes sizes_;
  int64_t parts_;
  const AttentionKernel& kernel_;
};

// Its axes are the columns of the result, the parts, and a part's row.
class JoinParts final : public Routine {
 public:
  JoinParts(int64_t columns, AttentionForm::Blind blind, const Machine& machine)
      : Routine({.name = "join_parts", .own_axes = 3, .depth_axes = 2, .chooses_tiles = false}),
        columns_(columns),
        blind_(blind),
        join_(PartJoinerFor(machine)) {}

  int64_t Cost(const OwnAxes& extents) const override { return 4 * extents[1]; }
  int64_t Unit(int axis) const override { return axis == 0 ? columns_ : 1; }

  void Run(const Call& call) const override {
    const KeyRows parts{reinterpret_cast<const float*>(call.data[1]),
                        call.strides[1][1] / Info(Type::kF32).bytes, columns_};
    join_(parts, call.size[1], blind_, reinterpret_cast<float*>(call.data[0]));
  }

 private:
  int64_t columns_;
  AttentionForm::Blind blind_;
  PartJoiner join_;
};

Dims Extended(Dims dims, std::initializer_list<int64_t> more) {
  dims.insert(dims.end(), more);
  return dims;
}

// Each operand is [batch, heads, rows, columns], or is broadcast to that.
RoutineLoop AttentionLoop(const Request& request, const AttentionOperands& operands, const Sizes& sizes,
                          bool has_heads) {
  const int outer = static_cast<int>(sizes.batch.size());
  const Dims result =
      Extended(sizes.batch, {sizes.Parts(), sizes.heads, sizes.queries, sizes.ResultColumns()});
  RoutineLoop loop{std::make_shared<Attention>(operands, sizes, request.machine),
                   Extended(result, {sizes.keys, sizes.depth, sizes.columns}),
                   Extended(ContiguousStrides(result), {0, 0, 0})};
  const auto read = [&](Axis down, Axis across) {
    const int operand = static_cast<int>(loop.readings.size());
    const Dims& shape = request.Shape(operand);
    Dims full = has_heads ? Extended(sizes.batch, {sizes.heads}) : sizes.batch;
    full = Extended(full, {loop.extents[outer + down], loop.extents[outer + across]});
    const Dims strides = BroadcastIndex(shape, full).strides;
    Reading reading{operand, {strides.begin(), strides.begin() + outer}, -1, Type::kF32};
    reading.strides.resize(outer + kOwnAxes);
    if (has_heads) reading.strides[outer + kHeads] = strides[outer];
    reading.strides[outer + down] = strides.end()[-2];
    reading.strides[outer + across] = strides.back();
    if (!shape.empty() && shape.back() > 1) reading.unit_axis = outer + across;
    loop.readings.push_back(std::move(reading));
  };
  read(kQueries, kDepth);
  read(kKeys, kDepth);
  read(kKeys, kValueColumns);
  while (loop.readings.size() < request.instruction().operands.size()) read(kQueries, kKeys);
  return loop;
}

RoutineLoop JoinLoop(const Request& request, const Sizes& sizes, AttentionForm::Blind blind) {
  const int64_t rows = sizes.Rows();
  const int64_t width = sizes.ResultColumns();
  return {.routine = std::make_shared<JoinParts>(sizes.columns, blind, request.machine),
          .extents = {program::ElementCount(sizes.batch), rows, sizes.columns, sizes.Parts(), width},
          .result_strides = {rows * sizes.columns, sizes.columns, 1, 0, 0},
          .readings = {{0, {sizes.Parts() * rows * width, width, 0, rows * width, 1}, 4, Type::kF32}}};
}

}  // namespace

int AddAttention(const AttentionOperands& operands, const Dims& shape, StagedProgram& staged) {
  std::vector<int> values = {operands.q, operands.k, operands.v};
  values.insert(values.end(), operands.masks.begin(), operands.masks.end());
  std::vector<int> shared = {operands.k, operands.v};
  for (const Number* number :
       {&operands.scale, &operands.cap, &operands.first_position, &operands.key_count}) {
    if (number->value) shared.push_back(values.emplace_back(*number->value));
  }
  const bool has_heads = shape.size() > 2 && std::ranges::all_of(shared, [&](int value) {
                           const Dims& dims = staged.shapes()[value];
                           return dims.size() < 3 || dims.end()[-3] == 1;
                         });
  const Dims k = staged.Shape(operands.k);
  const Sizes sizes{{shape.begin(), shape.end() - (has_heads ? 3 : 2)},
                    has_heads ? shape.end()[-3] : 1,
                    shape.end()[-2],
                    shape.back(),
                    k.end()[-2],
                    k.back()};
  const auto attend = [=](const Request& request) {
    return AttentionLoop(request, operands, sizes, has_heads);
  };
  if (sizes.Parts() == 1) return staged.AddStage(values, shape, attend);
  const int parts = staged.AddStage(
      values, Extended(sizes.batch, {sizes.Parts(), sizes.Rows(), sizes.ResultColumns()}), attend);
  return staged.AddStage({parts}, shape, [sizes, blind = operands.form.blind](const Request& request) {
    return JoinLoop(request, sizes, blind);
  });
}

}  // namespace onnx_fuse::engine
