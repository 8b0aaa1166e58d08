#include "src/engine/conv/direct.h"

#include "src/engine/product/matrix_routine.h"

namespace onnx_fuse::engine {
namespace {

// The inputs of a segment as they lie in a copy: all from the lowest to the highest or, if those are fewer,
// the inputs of each tap in turn.
struct CopiedAxis {
  explicit CopiedAxis(const Segment& segment)
      : runs(1), length(segment.HighestInput() - segment.LowestInput() + 1), first(segment.LowestInput()) {
    if (length <= segment.count * segment.taps) return;
    runs = segment.taps;
    length = segment.count;
    first = segment.input;
    run_step = segment.tap_input_step;
    step = segment.input_step;
    by_tap = true;
  }

  // The segment, reading from the copy.
  void Rebase(Segment& segment) const {
    segment.input -= first;
    if (!by_tap) return;
    segment.input_step = 1;
    segment.tap_input_step = length;
  }

  int64_t runs;
  int64_t length;
  int64_t first;
  int64_t run_step = 0;
  int64_t step = 1;
  bool by_tap = false;
};

int64_t MostCopied(const WindowAxis& axis, int64_t outputs) {
  return std::min((outputs - 1) * (axis.transposed ? 1 : axis.stride) + axis.Span(), outputs * axis.size);
}

}  // namespace

// Pixels of one group's channels. Strides count bytes.
struct DirectConv::Source {
  const char* start;
  int64_t image_stride;
  int64_t y_stride;
  int64_t x_stride;
};

struct DirectConv::Memory {
  Memory(Scratch& scratch, const DirectConv& conv, const OwnAxes& tile)
      : a(scratch.Take<const char*>(Pixels(tile))),
        depth(scratch, conv.window_.Taps(), conv.filters_.panels.Steps()),
        destination(scratch, Pixels(tile)),
        zero_points(scratch, conv.is_integer_ ? Pixels(tile) : 0, conv.is_integer_ ? tile[kChannel] : 0),
        multiplier(
            scratch.Take<char>(conv.multiplier_.ScratchBytes(Pixels(tile), conv.filters_.panels.Steps()))),
        // It comes last, so only its start matters once it is counted.
        window(scratch.Take<char>(conv.IsPointwise() && conv.converter_.ServesAsItIs(conv.filters_.channels)
                                      ? 0
                                      : tile[kBatch] * MostCopied(conv.window_.axes[0], tile[kY]) *
                                            MostCopied(conv.window_.axes[1], tile[kX]) *
                                            conv.converter_.RowBytes(conv.filters_.channels))) {}

  const char** a;
  Depth depth;
  DestinationLists destination;
  ZeroPoints zero_points;
  char* multiplier;
  char* window;
};

DirectConv::DirectConv(const Window& window, const program::Filters& filters, Type input_type,
                       const Machine& machine)
    : ImageRoutine("conv " + std::string(MicroKernelFor(filters.panels.type, machine).name), true, machine),
      window_(window),
      filters_(filters),
      multiplier_(filters.panels.type, machine),
      converter_(input_type, multiplier_.kernel(), machine),
      is_integer_(input_type != Type::kF32) {}

bool DirectConv::IsPointwise() const {
  return std::ranges::all_of(window_.axes, [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
  });
}

std::optional<Preparation> DirectConv::PanelsForGroups() const {
  if (!HasUnalignedGroups()) return std::nullopt;
  return GroupedPanels(filters_.panels, filters_.groups);
}

int64_t DirectConv::Cost(const OwnAxes& extents) const {
  int64_t depth = filters_.panels.depth;
  for (const WindowAxis& axis : window_.axes) depth = DivideUp(depth, axis.transposed ? axis.stride : 1);
  // With few pixels, the time goes into reading the weights.
  return multiplier_.Cost(depth) * RoundUp(GroupColumns(), kPanelWidth) / GroupColumns() *
         (Pixels(extents) < 4 ? 4 : 1);
}

Objection DirectConv::ObjectTo(const Sharing& sharing) const {
  if (const Objection objection = ObjectToWholeImages(sharing); !objection.empty()) return objection;
  if (sharing.IsFree(kChannel)) return {};
  return ObjectToWholeRows(filters_.panels.depth * filters_.columns, Pixels(sharing.extents), sharing,
                           tuning());
}

OwnAxes DirectConv::ChooseTile(const Sharing& sharing) const {
  // Each position within a transposed window's stride is a product of its own.
  const int64_t products = Unit(kY) * Unit(kX);
  const int64_t rows = DivideUp(Pixels(sharing.extents), products);
  const int64_t wanted_tiles = sharing.wanted_tiles;
  const int64_t share = DivideUp(PixelsOfAThread(sharing), products);
  int64_t columns = filters_.columns;
  if (sharing.cut[kChannel]) {
    // Whole rows are best, as long as there are enough to make up for reading all the weights each time.
    const int64_t height = filters_.panels.Bytes() <= tuning().fetched_bytes ? kRowUnit : 4 * kRowUnit;
    const int64_t parts = DivideUp(
        wanted_tiles, DivideUp(rows, rows < height * wanted_tiles ? std::min(kMostRows, share) : height));
    const int64_t for_cache = tuning().product_tile / std::min(rows, height);
    columns =
        EvenTile(columns, std::min(DivideUp(columns, rows < height * wanted_tiles ? parts : 1), for_cache),
                 multiplier_.PatchColumns());
  }
  const int64_t width =
      sharing.cut[kChannel] ? columns * sharing.elements_per_position : sharing.elements_per_position;
  const int64_t for_cache = std::max(tuning().product_tile / width / products, 2 * kRowUnit);
  const int64_t for_threads = DivideUp(rows, DivideUp(wanted_tiles, DivideUp(filters_.columns, columns)));
  OwnAxes tile = BoxOf(
      sharing, products * std::min({for_cache, std::max(for_threads, 2 * kRowUnit), share, 2 * kMostRows}));
  tile[kChannel] = columns;
  return Balanced(sharing, tile, multiplier_.PatchColumns());
}

int64_t DirectConv::Unit(int axis) const {
  if (axis == kChannel) return HasUnalignedGroups() ? GroupColumns() : kPanelWidth;
  return (axis == kY || axis == kX) && window_.axes[axis - kY].transposed ? window_.axes[axis - kY].stride
                                                                          : 1;
}

int64_t DirectConv::ScratchBytes(const OwnAxes& tile) const { return BytesOf<Memory>(*this, tile); }

void DirectConv::Run(const Call& call) const {
  // A pointwise convolution's input has moved to the tile already.
  const auto origin = [&](int axis) { return IsPointwise() ? 0 : call.origin[axis]; };
  ForEachSegment(window_.axes[0], origin(kY), call.size[kY], [&](const Segment& y) {
    ForEachSegment(window_.axes[1], origin(kX), call.size[kX],
                   [&](const Segment& x) { RunPart(call, 0, call.size[kBatch], y, x); });
  });
}

Weights DirectConv::WeightsAt(const Call& call, int64_t column) const {
  if (!HasUnalignedGroups()) return Weights::Of(call.data[kWeights], filters_.panels, column);
  return Weights::Of(call.data[kWeights] + column / GroupColumns() * GroupPanels().Bytes(), GroupPanels(), 0);
}

void DirectConv::RunPart(const Call& call, int64_t first_image, int64_t images, Segment y, Segment x) const {
  Scratch scratch(call.scratch);
  Memory memory(scratch, *this, {images, y.count, x.count, call.size[kChannel]});
  const RowBox box{{images, y.count, x.count}};
  Destination to =
      memory.destination.Fill(call, box, {{first_image, y.first, x.first}}, {{1, y.step, x.step}});
  const OwnAxes& strides = call.strides[kInput];
  const int64_t first = call.origin[kChannel];
  const int64_t end = first + call.size[kChannel];
  for (int64_t column = first; column < end;) {
    const int64_t group = column / GroupColumns();
    const int64_t columns = std::min(end, (group + 1) * GroupColumns()) - column;
    const Source input{call.data[kInput] + first_image * strides[kBatch] +
                           group * filters_.channels * Info(call.types[kInput]).bytes,
                       strides[kBatch], strides[kY] + strides[kInputY], strides[kX] + strides[kInputX]};
    const Weights weights = WeightsAt(call, column);
    RunGroup(call, input, images, y, x,
             {box.Count(), columns, memory.a, weights, memory.depth, to, 0, column - first}, memory, to);
    column += columns;
  }
}

void DirectConv::RunGroup(const Call& call, Source input, int64_t images, Segment y, Segment x,
                          TileProduct product, Memory& memory, Destination& to) const {
  memory.depth.Reset(multiplier_.kernel());
  if (y.taps == 0 || x.taps == 0) {
    // No tap reaches these pixels, and only the epilogue is left.
    static constexpr float kZeros[kPanelWidth] = {};
    std::fill_n(memory.a, product.rows, reinterpret_cast<const char*>(kZeros));
    product.b = {reinterpret_cast<const char*>(kZeros), 0, 0, false};
    memory.depth.Add({0, 0, 1});
    return multiplier_.Multiply(product, call.prefetcher, 0);
  }
  const auto is_inside = [](const Segment& segment, const WindowAxis& axis) {
    return segment.LowestInput() >= 0 && segment.HighestInput() < axis.input;
  };
  if (!is_inside(y, window_.axes[0]) || !is_inside(x, window_.axes[1]) ||
      !converter_.ServesAsItIs(filters_.channels))
    input = CopyWindow(input, images, is_integer_ ? ZeroPoints::OfRows(call) : 0, y, x, memory.window);
  const char* const start = input.start + y.input * input.y_stride + x.input * input.x_stride;
  RowBox{{images, y.count, x.count}}.ForEach(
      {input.image_stride, y.input_step * input.y_stride, x.input_step * input.x_stride},
      [&](int64_t row, int64_t offset) { memory.a[row] = start + offset; });
  for (int64_t i = 0; i < y.taps; ++i) {
    for (int64_t j = 0; j < x.taps; ++j) {
      const int64_t tap =
          (y.first_tap + i * y.tap_step) * window_.axes[1].size + x.first_tap + j * x.tap_step;
      memory.depth.Add({i * y.tap_input_step * input.y_stride + j * x.tap_input_step * input.x_stride,
                        tap * filters_.tap_steps, filters_.tap_steps});
    }
  }
  if (is_integer_) memory.zero_points.Correct(call, kChannel, converter_, product, to);
  product.scratch = memory.multiplier;
  multiplier_.Multiply(product, call.prefetcher, call.lines_to_fetch);
}

DirectConv::Source DirectConv::CopyWindow(const Source& input, int64_t images, int zero, Segment& y,
                                          Segment& x, char* target) const {
  const CopiedAxis rows(y);
  const CopiedAxis pixels(x);
  const int64_t pixel_bytes = converter_.RowBytes(filters_.channels);
  const int64_t run_bytes = pixels.length * pixel_bytes;
  const Source copy{target, rows.runs * rows.length * pixels.runs * run_bytes, pixels.runs * run_bytes,
                    pixel_bytes};
  const auto copy_run = [&](const char* row, int64_t first) {
    const auto before = [&](int64_t edge) {
      return std::min(DivideUp(std::max<int64_t>(edge - first, 0), pixels.step), pixels.length);
    };
    const int64_t low = row == nullptr ? 0 : before(0);
    const int64_t high = row == nullptr ? 0 : before(window_.axes[1].input);
    converter_.FillWithZero(target, low * pixel_bytes, zero);
    if (high > low) {
      converter_.Convert({row + (first + low * pixels.step) * input.x_stride, pixels.step * input.x_stride,
                          high - low, filters_.channels},
                         zero, target + low * pixel_bytes);
    }
    converter_.FillWithZero(target + high * pixel_bytes, (pixels.length - high) * pixel_bytes, zero);
    target += run_bytes;
  };
  RowBox{{images, rows.runs, rows.length}}.ForEach(
      {0, rows.run_step, rows.step}, [&](int64_t index, int64_t offset) {
        const int64_t at = rows.first + offset;
        const bool exists = at >= 0 && at < window_.axes[0].input;
        const char* row = exists ? input.start + index / (rows.runs * rows.length) * input.image_stride +
                                       at * input.y_stride
                                 : nullptr;
        for (int64_t run = 0; run < pixels.runs; ++run) copy_run(row, pixels.first + run * pixels.run_step);
      });
  rows.Rebase(y);
  pixels.Rebase(x);
  return copy;
}

}  // namespace onnx_fuse::engine
