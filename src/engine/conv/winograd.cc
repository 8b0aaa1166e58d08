// The image is cut into cells of 4 × 4 or 1 × 4 outputs. Each cell's inputs are transformed to points, each
// point is a product of its own over the cells, and the sums are transformed back.

#include "src/engine/conv/winograd.h"

#include <cstring>

#include "src/engine/conv/direct.h"
#include "src/engine/conv/winograd_forms.h"
#include "src/engine/conv/winograd_transforms.h"

namespace onnx_fuse::engine {
namespace {

using program::Filters;

// The cells along one axis. With a dilation of d, d cells are interleaved, and a cell's next chunk of taps
// reads the points of the cell d further on.
struct CellAxis {
  WinogradForm form;
  WindowAxis window;

  bool Fits() const {
    const bool chunks = form.taps == form.outputs;
    return window.stride == 1 && !window.transposed && (chunks || window.size == form.taps);
  }
  int64_t Chunks() const { return DivideUp(window.size, form.taps); }
  int64_t Block() const { return form.outputs * window.dilation; }
  int64_t Cells(int64_t outputs) const {
    return outputs / Block() * window.dilation + std::min(outputs % Block(), window.dilation);
  }
  int64_t InputCells(int64_t outputs) const { return Cells(outputs) + (Chunks() - 1) * window.dilation; }
  // Counted from the tile's origin.
  int64_t FirstOutput(int64_t cell) const {
    return cell / window.dilation * Block() + cell % window.dilation;
  }

  Segment SegmentOf(int64_t cell, int64_t origin, int64_t size) const {
    const int64_t first = FirstOutput(cell);
    const int64_t count = std::min<int64_t>(form.outputs, DivideUp(size - first, window.dilation));
    return {first,       count, window.dilation, origin + first - window.before, window.dilation, 0,
            window.size, 1,     window.dilation};
  }
};

struct Cells {
  Cells(int row, const Window& window)
      : form(row), y{kWinogradForms[row][0], window.axes[0]}, x{kWinogradForms[row][1], window.axes[1]} {}

  int64_t Points() const { return y.form.Points() * x.form.Points(); }
  int64_t Outputs() const { return y.form.outputs * x.form.outputs; }
  int64_t Chunks() const { return y.Chunks() * x.Chunks(); }
  int64_t In(const OwnAxes& box) const { return box[kBatch] * y.Cells(box[kY]) * x.Cells(box[kX]); }
  int64_t InputsIn(const OwnAxes& box) const {
    return box[kBatch] * y.InputCells(box[kY]) * x.InputCells(box[kX]);
  }

  int form;
  CellAxis y;
  CellAxis x;
};

// Rough cycles for a product. Reading a line of weights from memory takes as long as using it for a dozen
// rows.
double ProductCycles(int64_t rows, int64_t depth, int64_t columns) {
  constexpr int64_t kRowsPerFetch = 12;
  constexpr int64_t kStepsPerCall = 12;
  return static_cast<double>(std::max(rows, kRowsPerFetch)) * static_cast<double>(depth + kStepsPerCall) *
         static_cast<double>(DivideUp(columns, kPanelWidth));
}

double Cycles(const Cells& cells, const OwnAxes& box, const Filters& filters) {
  constexpr double kCyclesPerPoint = 7;
  const double transformed =
      static_cast<double>(cells.InputsIn(box)) *
          static_cast<double>(DivideUp(filters.channels, kPanelWidth)) +
      static_cast<double>(cells.In(box)) * static_cast<double>(filters.panels.Count() + 1);
  return static_cast<double>(cells.Points()) *
         (ProductCycles(cells.In(box), cells.Chunks() * filters.channels, filters.columns) +
          kCyclesPerPoint * transformed);
}

class WinogradConv final : public ImageRoutine {
 public:
  WinogradConv(const Cells& cells, const Window& window, const Filters& filters, const Machine& machine)
      : ImageRoutine(
            "winograd " + std::to_string(cells.y.form.Points()) + "×" + std::to_string(cells.x.form.Points()),
            true, machine),
        cells_(cells),
        filters_(filters),
        panels_{Type::kF32, cells.Chunks() * filters.channels, filters.columns},
        multiplier_(Type::kF32, machine),
        transforms_(WinogradTransformsFor(cells.form, machine)),
        direct_(window, filters, Type::kF32, machine),
        l2_bytes_(machine.l2_bytes) {}

  // One set of panels for each point.
  Preparation TransformedWeights() const {
    const auto make = [cells = cells_, from = filters_, to = panels_, transform = transforms_.weights](
                          const void* input, void* prepared) {
      const auto& [y, x] = std::tie(cells.y, cells.x);
      const char* taps[kMostWinogradPoints];
      for (int64_t column = 0; column < to.columns; column += kPanelWidth) {
        for (int64_t k = 0; k < to.depth; ++k) {
          const int64_t chunk = k / from.channels;
          for (int i = 0; i < y.form.taps * x.form.taps; ++i) {
            const int64_t row = chunk / x.Chunks() * y.form.taps + i / x.form.taps;
            const int64_t tap = chunk % x.Chunks() * x.form.taps + i % x.form.taps;
            const int64_t at =
                from.panels.At((row * x.window.size + tap) * from.channels + k % from.channels, column);
            taps[i] = tap < x.window.size
                          ? static_cast<const char*>(input) + at * Info(from.panels.type).bytes
                          : nullptr;
          }
          transform(taps, from.panels.type, static_cast<float*>(prepared) + to.At(k, column),
                    to.Bytes() / sizeof(float));
        }
      }
    };
    return {cells_.Points() * panels_.Bytes(), make, cells_.form};
  }

  int64_t Cost(const OwnAxes& extents) const override {
    return static_cast<int64_t>(Cycles(cells_, extents, filters_) /
                                static_cast<double>(Pixels(extents) * panels_.Count()));
  }

  Objection ObjectTo(const Sharing& sharing) const override {
    if (const Objection objection = ObjectToWholeImages(sharing); !objection.empty()) return objection;
    if (sharing.IsFree(kChannel) || cells_.In(sharing.extents) >= 8 * kEnoughCells) return {};
    return "a convolution would read all its weights for too few pixels";
  }

  OwnAxes ChooseTile(const Sharing& sharing) const override {
    const int64_t all = cells_.In(sharing.extents);
    const int64_t wanted_tiles = DivideUp(sharing.wanted_tiles, 3);
    const int64_t weight_bytes = cells_.Points() * panels_.Bytes();
    const int64_t cell_bytes =
        cells_.Points() * (filters_.channels + filters_.columns) * Info(Type::kF32).bytes;
    const int64_t least = weight_bytes > l2_bytes_ / 2 ? kEnoughCells : kEnoughCells / 2;
    const int64_t for_cache = std::min(l2_bytes_ / 2 / cell_bytes, 4 * kEnoughCells);
    const int64_t cells = std::max(std::min(for_cache, all / (3 * wanted_tiles)), least);
    OwnAxes tile = BoxOf(sharing, cells * cells_.Outputs());
    // Each part of the channels transforms the inputs again, so there are as few as the threads allow.
    const int64_t boxes = DivideUp(sharing.extents[kBatch], tile[kBatch]) *
                          DivideUp(sharing.extents[kY], tile[kY]) * DivideUp(sharing.extents[kX], tile[kX]);
    const int64_t parts = sharing.cut[kChannel] ? DivideUp(DivideUp(wanted_tiles, 2), boxes) : 1;
    tile[kChannel] =
        std::min(filters_.columns, RoundUp(DivideUp(filters_.columns, parts), multiplier_.PatchColumns()));
    return Balanced(sharing, tile, multiplier_.PatchColumns());
  }

  int64_t Unit(int axis) const override {
    return axis == kY ? cells_.y.Block() : axis == kX ? cells_.x.Block() : axis == kChannel ? kPanelWidth : 1;
  }

  int64_t ScratchBytes(const OwnAxes& tile) const override { return BytesOf<Memory>(*this, tile); }

  void Run(const Call& call) const override {
    Scratch scratch(call.scratch);
    Memory memory(scratch, *this, call.size);
    TransformInputs(call, memory);
    MultiplyPoints(call, memory);
    TransformSums(call, memory);
  }

 private:
  // With fewer, a tile waits for its weights.
  static constexpr int64_t kEnoughCells = 24;
  static constexpr int kTransformedWeights = kWeights + 1;

  // A cell's points lie side by side. The extra line keeps the cells out of each other's cache sets.
  struct PointLayout {
    PointLayout(const Cells& cells, int64_t channels)
        : point(RoundUp(channels, kPanelWidth)), cell(cells.Points() * point + kPanelWidth) {}
    int64_t point;
    int64_t cell;
  };

  struct Memory {
    Memory(Scratch& scratch, const WinogradConv& conv, const OwnAxes& tile)
        : input_layout(conv.cells_, conv.filters_.channels),
          sum_layout(conv.cells_, tile[kChannel]),
          a(scratch.Take<const char*>(conv.cells_.In(tile))),
          sum_rows(scratch.Take<float*>(conv.cells_.In(tile))),
          depth(scratch, conv.cells_.Chunks(), conv.panels_.depth),
          destination(scratch, Pixels(tile)),
          zeros(scratch.Take<float>(std::max(conv.filters_.channels, tile[kChannel]))),
          unused(scratch.Take<float>(tile[kChannel])),
          inputs(scratch.Take<float>(conv.cells_.InputsIn(tile) * input_layout.cell)),
          sums(scratch.Take<float>(conv.cells_.In(tile) * sum_layout.cell)),
          direct(scratch.Take<char>(
              conv.direct_.ScratchBytes({1, conv.cells_.y.Block(), conv.cells_.x.Block(), tile[kChannel]}))) {
    }

    PointLayout input_layout;
    PointLayout sum_layout;
    const char** a;
    float** sum_rows;
    Depth depth;
    DestinationLists destination;
    float* zeros;   // For the padding.
    float* unused;  // For the outputs of a cell that lie past the tile.
    float* inputs;
    float* sums;
    char* direct;
  };

  void TransformInputs(const Call& call, const Memory& memory) const {
    const auto& [y, x] = std::tie(cells_.y, cells_.x);
    const OwnAxes& strides = call.strides[kInput];
    std::fill_n(memory.zeros, std::max(filters_.channels, call.size[kChannel]), 0.0f);
    const int64_t columns = x.InputCells(call.size[kX]);
    float* points = memory.inputs;
    for (int64_t image = 0; image < call.size[kBatch]; ++image) {
      for (int64_t row = 0; row < y.InputCells(call.size[kY]); ++row) {
        const int64_t top = call.origin[kY] + y.FirstOutput(row) - y.window.before;
        for (int64_t column = 0; column < columns; ++column, points += memory.input_layout.cell) {
          const int64_t left = call.origin[kX] + x.FirstOutput(column) - x.window.before;
          const float* pixels[kMostWinogradPoints];
          const float** pixel = pixels;
          for (int64_t i = 0, at_y = top; i < y.form.Points(); ++i, at_y += y.window.dilation) {
            const int64_t width = at_y >= 0 && at_y < y.window.input ? x.window.input : 0;
            const int64_t start = image * strides[kBatch] + at_y * strides[kInputY];
            for (int64_t j = 0, at_x = left; j < x.form.Points(); ++j, at_x += x.window.dilation) {
              *pixel++ =
                  at_x >= 0 && at_x < width
                      ? reinterpret_cast<const float*>(call.data[kInput] + start + at_x * strides[kInputX])
                      : memory.zeros;
            }
          }
          transforms_.input(pixels, filters_.channels, points, memory.input_layout.point);
        }
      }
    }
  }

  RowBox CellsOf(const Call& call) const {
    return {{call.size[kBatch], cells_.y.Cells(call.size[kY]), cells_.x.Cells(call.size[kX])}};
  }

  void MultiplyPoints(const Call& call, Memory& memory) const {
    const auto& [y, x] = std::tie(cells_.y, cells_.x);
    const int64_t cell_bytes = memory.input_layout.cell * Info(Type::kF32).bytes;
    const int64_t row_bytes = x.InputCells(call.size[kX]) * cell_bytes;
    const RowBox box = CellsOf(call);
    box.ForEach({y.InputCells(call.size[kY]) * row_bytes, row_bytes, cell_bytes},
                [&](int64_t cell, int64_t offset) {
                  memory.a[cell] = reinterpret_cast<const char*>(memory.inputs) + offset;
                  memory.sum_rows[cell] = memory.sums + cell * memory.sum_layout.cell;
                });
    memory.depth.Reset(multiplier_.kernel());
    RowBox{{1, y.Chunks(), x.Chunks()}}.ForEach(
        {0, y.window.dilation * row_bytes, x.window.dilation * cell_bytes},
        [&](int64_t chunk, int64_t offset) {
          memory.depth.Add({offset, chunk * filters_.channels, filters_.channels});
        });
    const Destination to{memory.sum_rows};
    const int64_t columns = RoundUp(call.size[kChannel], multiplier_.lanes());
    for (int64_t point = 0; point < cells_.Points(); ++point) {
      const Weights weights = Weights::Of(call.data[kTransformedWeights] + point * panels_.Bytes(), panels_,
                                          call.origin[kChannel]);
      multiplier_.Multiply(
          {box.Count(), columns, memory.a, weights, memory.depth, to,
           point * memory.input_layout.point * Info(Type::kF32).bytes, point * memory.sum_layout.point},
          call.prefetcher, call.lines_to_fetch / cells_.Points());
    }
  }

  void TransformSums(const Call& call, const Memory& memory) const {
    const auto& [y, x] = std::tie(cells_.y, cells_.x);
    const Destination tile = memory.destination.Fill(call, RowBox::Of(call.size, 3));
    float* rows[kMostWinogradPoints];
    const float* addends[kMostWinogradPoints];
    float row_scales[kMostWinogradPoints];
    Destination to = tile;
    to.rows = rows;
    if (tile.addends != nullptr) to.addends = addends;
    if (tile.row_scales != nullptr) to.row_scales = row_scales;
    const RowBox box = CellsOf(call);
    const float* sums = memory.sums;
    for (int64_t image = 0; image < box.size[0]; ++image) {
      for (int64_t row = 0; row < box.size[1]; ++row) {
        const Segment down = y.SegmentOf(row, call.origin[kY], call.size[kY]);
        for (int64_t column = 0; column < box.size[2]; ++column, sums += memory.sum_layout.cell) {
          const Segment across = x.SegmentOf(column, call.origin[kX], call.size[kX]);
          for (int i = 0, output = 0; i < y.form.outputs; ++i) {
            int64_t pixel =
                (image * call.size[kY] + down.first + i * down.step) * call.size[kX] + across.first;
            for (int j = 0; j < x.form.outputs; ++j, ++output, pixel += across.step) {
              const bool exists = i < down.count && j < across.count;
              rows[output] = exists ? tile.rows[pixel] : memory.unused;
              if (tile.addends != nullptr) addends[output] = exists ? tile.addends[pixel] : memory.zeros;
              if (tile.row_scales != nullptr) row_scales[output] = exists ? tile.row_scales[pixel] : 0;
            }
          }
          if (transforms_.output(sums, memory.sum_layout.point, call.size[kChannel], to)) continue;
          // A NaN or an infinity has spread over the cell. The direct product leaves it where it belongs.
          Call direct = call;
          direct.scratch = memory.direct;
          direct_.RunPart(direct, image, 1, down, across);
        }
      }
    }
  }

  Cells cells_;
  Filters filters_;
  program::Panels panels_;  // Of one point.
  Multiplier multiplier_;
  const WinogradTransforms& transforms_;
  DirectConv direct_;
  int64_t l2_bytes_;
};

}  // namespace

std::optional<RoutineLoop> WinogradLoop(const Request& request, const Window& window,
                                        const Filters& filters) {
  // It costs memory and accuracy, which a small gain is not worth.
  constexpr double kSmallestGain = 1.2;
  if (filters.groups > 1 || filters.panels.Group() > 1) return std::nullopt;
  const OwnAxes box = {request.Shape(0)[0], window.axes[0].output, window.axes[1].output};
  double least =
      ProductCycles(box[kBatch] * box[kY] * box[kX], filters.panels.depth, filters.columns) / kSmallestGain;
  std::optional<Cells> best;
  for (int form = 0; form < std::ssize(kWinogradForms); ++form) {
    const Cells cells(form, window);
    if (!cells.y.Fits() || !cells.x.Fits() || Cycles(cells, box, filters) >= least) continue;
    least = Cycles(cells, box, filters);
    best = cells;
  }
  if (!best) return std::nullopt;
  const auto conv = std::make_shared<WinogradConv>(*best, window, filters, request.machine);
  RoutineLoop loop = ImageLoop(request, conv, InputWalk::kWindow, Type::kF32);
  loop.readings.push_back({1});
  loop.readings.push_back({.operand = 1, .preparation = conv->TransformedWeights()});
  return loop;
}

}  // namespace onnx_fuse::engine
