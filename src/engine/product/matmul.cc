#include "src/engine/product/matmul.h"

#include <utility>

#include "src/engine/loops/indexing.h"
#include "src/engine/product/computed_operands.h"
#include "src/engine/product/matrix_routine.h"
#include "src/engine/product/zero_points.h"

namespace onnx_fuse::engine {
namespace {

enum Operand : uint8_t { kResult, kLeft, kRight };

class PackedMatMul final : public MatrixRoutine {
 public:
  PackedMatMul(const program::Panels& panels, const Machine& machine)
      : MatrixRoutine("matmul_packed", true, {panels.type, machine}, machine), panels_(panels) {}

  int64_t ScratchBytes(const OwnAxes& tile) const override {
    return BytesOf<MatrixLists>(tile[kRows], panels_.Steps());
  }

  void Run(const Call& call) const override {
    Scratch scratch(call.scratch);
    MatrixLists lists(scratch, call.size[kRows], panels_.Steps());
    const Destination to =
        lists.Fill(call, multiplier(), call.data[kLeft], call.strides[kLeft][kRows], panels_.Steps());
    multiplier().Multiply({call.size[kRows], call.size[kColumns], lists.a,
                           Weights::Of(call.data[kRight], panels_, call.origin[kColumns]), lists.depth, to},
                          call.prefetcher, call.lines_to_fetch);
  }

 private:
  program::Panels panels_;
};

class IntegerMatMul final : public MatrixRoutine {
 public:
  IntegerMatMul(const program::Panels& panels, Type left, const Machine& machine)
      : MatrixRoutine("matmul_integer", true, {panels.type, machine}, machine),
        panels_(panels),
        converter_(left, multiplier().kernel(), machine) {}

  int64_t ScratchBytes(const OwnAxes& tile) const override { return BytesOf<Memory>(*this, tile); }

  void Run(const Call& call) const override {
    Scratch scratch(call.scratch);
    Memory memory(scratch, *this, call.size);
    const char* rows = call.data[kLeft];
    int64_t stride = call.strides[kLeft][kRows];
    if (!converter_.ServesAsItIs(panels_.depth)) {
      converter_.Convert({rows, stride, call.size[kRows], panels_.depth}, ZeroPoints::OfRows(call),
                         memory.rows);
      rows = memory.rows;
      stride = converter_.RowBytes(panels_.depth);
    }
    Destination to = memory.lists.Fill(call, multiplier(), rows, stride, panels_.Steps());
    const TileProduct product{.rows = call.size[kRows],
                              .columns = call.size[kColumns],
                              .a = memory.lists.a,
                              .b = Weights::Of(call.data[kRight], panels_, call.origin[kColumns]),
                              .depth = memory.lists.depth,
                              .to = to,
                              .scratch = memory.multiplier};
    memory.zero_points.Correct(call, kColumns, converter_, product, to);
    multiplier().Multiply(product, call.prefetcher, call.lines_to_fetch);
  }

 private:
  struct Memory {
    Memory(Scratch& scratch, const IntegerMatMul& routine, const OwnAxes& tile)
        : lists(scratch, tile[kRows], routine.panels_.Steps()),
          zero_points(scratch, tile[kRows], tile[kColumns]),
          multiplier(
              scratch.Take<char>(routine.multiplier().ScratchBytes(tile[kRows], routine.panels_.Steps()))),
          rows(scratch.Take<char>(tile[kRows] * routine.converter_.RowBytes(tile[kDepth]))) {}

    MatrixLists lists;
    ZeroPoints zero_points;
    char* multiplier;
    char* rows;
  };

  program::Panels panels_;
  RowConverter converter_;
};

// Both operands are computed, and lie in rows.
class MatMul final : public MatrixRoutine {
 public:
  MatMul(bool many_rows, bool rounds, const Machine& machine)
      : MatrixRoutine("matmul", false, {rounds ? Type::kBF16 : Type::kF32, machine}, machine),
        functions_(OperandFunctionsFor(machine)),
        lanes_(machine.Lanes()),
        many_rows_(many_rows),
        rounds_(rounds) {}

  int64_t ScratchBytes(const OwnAxes& tile) const override { return BytesOf<Memory>(*this, tile); }

  void Run(const Call& call) const override {
    Scratch scratch(call.scratch);
    Memory memory(scratch, *this, call.size);
    const auto rows_of = [&](int operand, int down, int across) {
      return FloatRows{reinterpret_cast<const float*>(call.data[operand]),
                       call.strides[operand][down] / Info(Type::kF32).bytes, call.size[down],
                       call.size[across]};
    };
    FloatRows a = rows_of(kLeft, kRows, kDepth);
    FloatRows b = rows_of(kRight, kDepth, kColumns);
    if (many_rows_) a.columns = b.rows = functions_.depth_that_matters(a, b);
    rounds_ ? MultiplyRounded(call, a, b, memory) : MultiplyInPlace(call, b, memory);
  }

 private:
  static int64_t RoundedRowBytes(int64_t depth) {
    return RoundUp(depth * Info(Type::kBF16).bytes, kCacheLine);
  }

  struct Memory {
    Memory(Scratch& scratch, const MatMul& routine, const OwnAxes& tile)
        : lists(scratch, tile[kRows], tile[kDepth]),
          rows(scratch.Take<char>(routine.rounds_ ? tile[kRows] * RoundedRowBytes(tile[kDepth]) : 0)),
          panels(scratch.Take<char>(routine.rounds_
                                        ? program::Panels{Type::kBF16, tile[kDepth], tile[kColumns]}.Bytes()
                                        : program::Panels{Type::kF32, tile[kDepth], 1}.Bytes())) {}

    MatrixLists lists;
    char* rows;
    char* panels;
  };

  void MultiplyRounded(const Call& call, const FloatRows& a, const FloatRows& b, Memory& memory) const {
    const program::Panels panels{Type::kBF16, b.rows, b.columns};
    const int64_t stride = RoundedRowBytes(a.columns);
    functions_.rows_to_bfloat16(a, memory.rows, stride);
    functions_.panels_to_bfloat16(b, memory.panels);
    const Destination to = memory.lists.Fill(call, multiplier(), memory.rows, stride, panels.Steps());
    multiplier().Multiply(
        {a.rows, b.columns, memory.lists.a, Weights::Of(memory.panels, panels, 0), memory.lists.depth, to},
        call.prefetcher, call.lines_to_fetch);
  }

  // Rows of b serve as panels, except the last columns if they end inside a vector.
  void MultiplyInPlace(const Call& call, const FloatRows& b, Memory& memory) const {
    constexpr int64_t kPanelRowBytes = kPanelWidth * sizeof(float);
    const Destination to =
        memory.lists.Fill(call, multiplier(), call.data[kLeft], call.strides[kLeft][kRows], b.rows);
    const int64_t in_place = b.columns % lanes_ == 0 ? b.columns : b.columns / kPanelWidth * kPanelWidth;
    const Weights rows{call.data[kRight], call.strides[kRight][kDepth], kPanelRowBytes, false};
    TileProduct product{call.size[kRows], in_place, memory.lists.a, rows, memory.lists.depth, to};
    if (in_place > 0) multiplier().Multiply(product, call.prefetcher, call.lines_to_fetch);
    if (in_place == b.columns) return;
    product.first_column = in_place;
    product.columns = b.columns - in_place;
    product.b = {memory.panels, kPanelRowBytes, 0, false};
    functions_.copy_panel({b.start + in_place, b.stride, b.rows, product.columns}, memory.panels);
    multiplier().Multiply(product, call.prefetcher, 0);
  }

  const OperandFunctions& functions_;
  int64_t lanes_;
  bool many_rows_;
  bool rounds_;
};

}  // namespace

RoutineLoop MatMulLoop(const Request& request) {
  const Dims& result = request.ResultShape();
  const int rank = static_cast<int>(result.size());
  // Skipping masked keys and rounding both read all of the right operand, which pays only if many rows use
  // it.
  constexpr int64_t kManyRows = 12;
  const bool many_rows = result[rank - 2] >= kManyRows;
  const bool rounds =
      many_rows && request.instruction().op == Op::kMatMulBF16 && request.machine.Has(kAvx512BFloat16);
  RoutineLoop loop =
      MatrixLoop(request, std::make_shared<MatMul>(many_rows, rounds, request.machine), Type::kF32);
  Dims strides = BroadcastIndex(request.Shape(1), result).strides;
  strides.push_back(std::exchange(strides[rank - 2], 0));
  strides[rank - 1] = 1;
  loop.readings.push_back({1, std::move(strides), rank - 1, Type::kF32});
  return loop;
}

RoutineLoop PackedMatMulLoop(const Request& request) {
  const program::Panels panels{request.Source(1).type, request.Shape(0).back(), request.ResultShape().back()};
  RoutineLoop loop = MatrixLoop(request, std::make_shared<PackedMatMul>(panels, request.machine),
                                panels.type == Type::kBF16 ? Type::kBF16 : Type::kF32);
  loop.readings.push_back({1});
  return loop;
}

RoutineLoop IntegerMatMulLoop(const Request& request) {
  const program::Panels panels{request.Source(1).type, request.Shape(0).back(), request.ResultShape().back()};
  const Type left = ZeroPoints::LeftType(request);
  RoutineLoop loop =
      MatrixLoop(request, std::make_shared<IntegerMatMul>(panels, left, request.machine), left);
  loop.readings.push_back({1});
  ZeroPoints::AddReadings(request, panels, loop);
  return loop;
}

}  // namespace onnx_fuse::engine
