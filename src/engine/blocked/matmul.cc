#include "src/engine/blocked/matmul.h"

#include <algorithm>

#include "src/engine/blocked/patch.h"
#include "src/engine/blocked/rounded_rows.h"
#include "src/engine/product/matrix_routine.h"

namespace onnx_fuse::engine {
namespace {

enum Operand : uint8_t { kResult, kLeft };

struct BlockedProduct {
  Blocked layout;
  bool has_zeros;
  // With few rows the time goes into reading the weights, and they are decoded in registers. The rows of the
  // whole product decide, because the order of a sum must not depend on the tile.
  bool streams;
};

class BlockedMatMul : public MatrixRoutine {
 public:
  BlockedMatMul(const BlockedProduct& product, Type arithmetic, const Machine& machine)
      : MatrixRoutine("matmul_blocked", true, {arithmetic, machine}, machine),
        product_(product),
        tuning_(machine) {}

  OwnAxes ChooseTile(const Sharing& sharing) const override {
    OwnAxes tile = MatrixRoutine::ChooseTile(sharing);
    if (!product_.streams || !sharing.cut[kColumns]) return tile;
    // Large weights get more tiles, so that no thread waits long for the last.
    const int64_t most = tuning_.fetched_bytes / (layout().Words() * Blocked::kWordBytes);
    tile[kColumns] =
        EvenTile(sharing.extents[kColumns],
                 std::min(DivideUp(sharing.extents[kColumns], sharing.wanted_tiles), most), kPanelWidth);
    return tile;
  }

  int64_t Unit(int axis) const override { return axis == kColumns ? kPanelWidth : 1; }

 protected:
  const Blocked& layout() const { return product_.layout; }
  bool streams() const { return product_.streams; }

  BlockedWeights WeightsAt(const Call& call, int64_t column) const {
    BlockedWeights weights = BlockedWeights::Of(call, layout(), product_.has_zeros);
    weights.Advance((call.origin[kColumns] + column) / kPanelWidth);
    return weights;
  }

  // Runs the patch, whose weights are set, on every row of the tile. `fetch` is called before each.
  template <typename Fetch>
  static void MultiplyRows(const Call& call, const BlockedPatches& patches, int64_t column,
                           BlockedPatch& patch, Fetch fetch) {
    const char* const a = patch.a;
    patch.delivery.column = column;
    patch.delivery.columns = std::min<int64_t>(patches.columns, call.size[kColumns] - column);
    if (patch.delivery.columns <= kPanelWidth)
      patch.b.codes_stride = patch.b.scales_stride = patch.b.zeros_stride = 0;
    for (int64_t row = 0; row < call.size[kRows]; row += patches.rows) {
      fetch();
      patch.delivery.row = row;
      patch.a = a + row * patch.a_stride;
      patches.functions[std::min<int64_t>(patches.rows, call.size[kRows] - row) - 1](patch);
    }
    patch.a = a;
  }

  void Stream(const Call& call, const BlockedPatches& patches, int64_t segment, const Destination& to) const {
    const BlockedWeights first = WeightsAt(call, 0);
    BlockedPatch patch{.a = call.data[kLeft],
                       .a_stride = call.strides[kLeft][kRows],
                       .segment = segment,
                       .segments = RoundUp(layout().depth, layout().block) / segment,
                       .delivery = {.to = &to, .finishes = true}};
    for (int64_t column = 0; column < call.size[kColumns]; column += patches.columns) {
      patch.b = first;
      patch.b.Advance(column / kPanelWidth);
      MultiplyRows(call, patches, column, patch, [] {});
    }
  }

 private:
  BlockedProduct product_;
  Tuning tuning_;
};

class IntegerMatMul final : public BlockedMatMul {
 public:
  IntegerMatMul(const BlockedProduct& product, const RoundedRows& form, const Machine& machine)
      : BlockedMatMul(product, Type::kI8, machine),
        kernel_(IntegerKernelFor(product.layout.bits, machine)),
        form_(form),
        pass_segments_(EvenTile(form.Segments(), kPassDepth / form.segment, form.block / form.segment)) {}

  int64_t ScratchBytes(const OwnAxes& tile) const override { return BytesOf<Memory>(*this, tile); }

  void Run(const Call& call) const override {
    Scratch scratch(call.scratch);
    const Memory memory(scratch, *this, call.size);
    const Destination to = memory.lists.Fill(call, RowBox::Of(call.size, 1));
    if (streams()) return Stream(call, kernel_.stored, form_.segment, to);
    for (int64_t first = 0; first < form_.Segments(); first += pass_segments_)
      RunPass(call, first, to, memory.bytes);
  }

 private:
  // A patch's codes, this deep, stay in L1 while every row passes over them.
  static constexpr int64_t kPassDepth = 640;

  struct Memory {
    Memory(Scratch& scratch, const IntegerMatMul& routine, const OwnAxes& tile)
        : lists(scratch, tile[kRows]),
          bytes(scratch.Take<char>(routine.pass_segments_ * routine.form_.segment *
                                   routine.kernel_.unpacked.columns)) {}

    DestinationLists lists;
    char* bytes;
  };

  int64_t CodeBytes(int64_t segments) const {
    return segments * form_.segment * kPanelWidth * layout().bits / 8;
  }

  // Past the tile's end lies the next tile.
  Prefetcher UpcomingWeights(const Call& call, int64_t first_segment, int64_t column) const {
    const int64_t panels = kernel_.unpacked.columns / kPanelWidth;
    column += kernel_.unpacked.columns;
    if (column >= call.size[kColumns]) {
      first_segment += pass_segments_;
      const bool is_last = first_segment >= form_.Segments();
      first_segment = is_last ? 0 : first_segment;
      column = is_last ? call.size[kColumns] : 0;
    }
    Prefetcher upcoming;
    if (call.origin[kColumns] + column >= layout().columns) return upcoming;
    const BlockedWeights b = WeightsAt(call, column);
    const auto scale_bytes = [&](int64_t segments) { return b.scales_stride * segments / form_.Segments(); };
    upcoming.Add(b.codes + CodeBytes(first_segment), {CodeBytes(pass_segments_), panels, b.codes_stride});
    upcoming.Add(b.scales + scale_bytes(first_segment),
                 {scale_bytes(pass_segments_), panels, b.scales_stride});
    return upcoming;
  }

  void RunPass(const Call& call, int64_t first, const Destination& to, char* bytes) const {
    const BlockedPatches& patches = kernel_.unpacked;
    const int64_t segments = std::min(pass_segments_, form_.Segments() - first);
    const int64_t row_parts = DivideUp(call.size[kRows], patches.rows);
    const int weight_lines =
        DivideUp(CodeBytes(pass_segments_) * patches.columns / kPanelWidth * 3 / 2, kCacheLine * row_parts);
    const int other_lines =
        DivideUp(call.lines_to_fetch, row_parts * DivideUp(call.size[kColumns], patches.columns));
    BlockedPatch patch{
        .a = call.data[kLeft] + first * form_.SegmentBytes(),
        .a_stride = call.strides[kLeft][kRows],
        .segment = form_.segment,
        .first_segment = first,
        .segments = segments,
        .delivery = {.to = &to, .accumulates = first > 0, .finishes = first + segments == form_.Segments()}};
    for (int64_t column = 0; column < call.size[kColumns]; column += patches.columns) {
      BlockedWeights& b = patch.b = WeightsAt(call, column);
      b.codes += CodeBytes(first);
      if (kernel_.unpack != nullptr) {
        const int64_t panels =
            DivideUp(std::min<int64_t>(patches.columns, call.size[kColumns] - column), kPanelWidth);
        const int64_t stride = 2 * CodeBytes(segments);
        for (int64_t panel = 0; panel < panels; ++panel)
          kernel_.unpack(b.codes + panel * b.codes_stride, CodeBytes(segments) / kPanelWordBytes,
                         bytes + panel * stride);
        b.codes = bytes;
        b.codes_stride = stride;
      }
      Prefetcher upcoming = UpcomingWeights(call, first, column);
      MultiplyRows(call, patches, column, patch, [&] {
        upcoming.Fetch(weight_lines);
        call.prefetcher.Fetch(other_lines);
      });
    }
  }

  const IntegerKernel& kernel_;
  RoundedRows form_;
  int64_t pass_segments_;
};

class FloatMatMul final : public BlockedMatMul {
 public:
  FloatMatMul(const BlockedProduct& product, const Machine& machine)
      : BlockedMatMul(product, Type::kF32, machine), kernel_(FloatKernelFor(product.layout.bits, machine)) {}

  int64_t ScratchBytes(const OwnAxes& tile) const override { return BytesOf<Memory>(*this, tile); }

  void Run(const Call& call) const override {
    Scratch scratch(call.scratch);
    Memory memory(scratch, *this, call.size);
    const Destination to =
        memory.lists.Fill(call, multiplier(), call.data[kLeft], call.strides[kLeft][kRows], 0);
    if (streams()) return Stream(call, kernel_.stored, layout().block, to);
    for (int64_t first = 0; first < layout().depth; first += kPassDepth) {
      const int64_t depth = std::min(kPassDepth, layout().depth - first);
      const program::Panels panels{Type::kF32, RoundUp(depth, layout().block), multiplier().PatchColumns()};
      memory.lists.depth.Reset(multiplier().kernel());
      memory.lists.depth.Add({first * Info(Type::kF32).bytes, 0, depth});
      for (int64_t column = 0; column < call.size[kColumns]; column += panels.columns) {
        const int64_t columns = std::min(panels.columns, call.size[kColumns] - column);
        for (int64_t at = 0; at < columns; at += kPanelWidth) {
          kernel_.dequantize(WeightsAt(call, column + at), first / layout().block,
                             panels.depth / layout().block, memory.panels + panels.At(0, at));
        }
        Weights b = Weights::Of(reinterpret_cast<const char*>(memory.panels), panels, 0);
        b.is_cold = false;
        multiplier().Multiply({.rows = call.size[kRows],
                               .columns = columns,
                               .a = memory.lists.a,
                               .b = b,
                               .depth = memory.lists.depth,
                               .to = to,
                               .first_column = column,
                               .accumulates = first > 0,
                               .finishes = first + depth == layout().depth},
                              call.prefetcher, 0);
      }
    }
  }

 private:
  static constexpr int64_t kPassDepth = Blocked::kLargestBlock;

  struct Memory {
    Memory(Scratch& scratch, const FloatMatMul& routine, const OwnAxes& tile)
        : lists(scratch, tile[kRows], kPassDepth),
          panels(scratch.Take<float>(kPassDepth * routine.multiplier().PatchColumns())) {}

    MatrixLists lists;
    float* panels;
  };

  const FloatKernel& kernel_;
};

int64_t RowsOf(const Dims& result) { return program::ElementCount(result) / result.back(); }

}  // namespace

std::optional<int> StageBlockedMatMul(const program::Instruction& instruction, const Dims& shape,
                                      StagedProgram& staged) {
  if (instruction.op != Op::kMatMulBlocked || instruction.integers.back() == 0) return std::nullopt;
  const Blocked layout = Blocked::Of(instruction.integers);
  const IntegerKernel& kernel = IntegerKernelFor(layout.bits, staged.machine());
  const BlockedProduct product{layout, instruction.operands.size() > program::kBlockedZeros,
                               RowsOf(shape) <= 2 * kernel.stored.rows};
  const RoundedRows form{.depth = layout.depth,
                         .block = layout.block,
                         .segment = std::min(layout.block, kernel.longest_segment),
                         .sum_factor = product.has_zeros ? -1 : kernel.code_bias - layout.DefaultZero(),
                         .meets_nibbles = layout.bits == 4};
  Dims rounded = shape;
  rounded.back() = form.RowBytes();
  std::vector<int> operands = {
      staged.SharedStage(staged.Operand(instruction, 0), form.Name(), rounded,
                         [form](const Request& request) { return RoundRowsLoop(request, form); })};
  for (int i = 1; i < std::ssize(instruction.operands); ++i)
    operands.push_back(staged.Operand(instruction, i));
  return staged.AddStage(std::move(operands), shape, [product, form](const Request& request) {
    RoutineLoop loop =
        MatrixLoop(request, std::make_shared<IntegerMatMul>(product, form, request.machine), Type::kU8);
    ReadBlockedWeights(request, loop);
    return loop;
  });
}

RoutineLoop BlockedMatMulLoop(const Request& request) {
  const Blocked layout = Blocked::Of(request.instruction().integers);
  const bool streams =
      layout.depth % layout.block == 0 &&
      RowsOf(request.ResultShape()) <= FloatKernelFor(layout.bits, request.machine).stored.rows;
  RoutineLoop loop = MatrixLoop(
      request,
      std::make_shared<FloatMatMul>(BlockedProduct{layout, HasZeros(request), streams}, request.machine),
      Type::kF32);
  ReadBlockedWeights(request, loop);
  return loop;
}

}  // namespace onnx_fuse::engine
