// Depthwise convolutions, narrow ones, and pools. Taps in the padding are left out, so
// nothing is copied.

#include "src/engine/conv/conv.h"
#include "src/engine/conv/image_routine.h"
#include "src/engine/conv/narrow.h"
#include "src/engine/conv/segments.h"
#include "src/engine/conv/sliding.h"

namespace onnx_fuse::engine {
namespace {

class Channelwise final : public ImageRoutine {
 public:
  Channelwise(const program::Instruction& instruction, const Window& window,
              std::optional<program::Filters> filters, const std::optional<NarrowSum>& narrow,
              const Machine& machine)
      : ImageRoutine(narrow ? narrow->name : std::string(Info(instruction.op).text), true, machine,
                     !window.axes[1].transposed && (!narrow || narrow->keeps_channels)),
        window_(window),
        filters_(filters),
        by_columns_(narrow && narrow->by_columns),
        has_weights_(instruction.operands.size() == 2),
        counts_padding_(instruction.op == Op::kAveragePool && instruction.integers.back() != 0),
        combine_(narrow                           ? narrow->run
                 : has_weights_                   ? PixelFunctionsFor(machine).weighted_sum
                 : instruction.op == Op::kMaxPool ? PixelFunctionsFor(machine).maximum
                                                  : PixelFunctionsFor(machine).mean),
        slide_(has_weights_ && !filters ? SlidingFunctionFor(window, machine) : nullptr) {}

  int64_t Cost(const OwnAxes& /*extents*/) const override {
    if (by_columns_) return 100 + 3 * MostTaps() * ChannelsPadded(*filters_) / 2;
    return 8 + 3 * MostTaps() * (filters_ ? filters_->channels : 1) / 2;
  }
  Objection ObjectTo(const Sharing& sharing) const override { return ObjectToWholeImages(sharing); }
  int64_t Unit(int axis) const override { return axis == kChannel ? program::kPanelWidth : 1; }
  std::optional<Reach> ReachOf(int axis) const override {
    if (axis != kY && axis != kX) return std::nullopt;
    const WindowAxis& window = window_.axes[axis - kY];
    return Reach{kInputY + axis - kY, window.stride, window.before, window.Span()};
  }

  // Small images are cut by channels, since each part of a border is a call of its own.
  OwnAxes ChooseTile(const Sharing& sharing) const override {
    constexpr int64_t kSmallImage = 256;
    const int64_t pixels = Pixels(sharing.extents);
    const int64_t width =
        sharing.elements_per_position * (sharing.cut[kChannel] ? sharing.extents[kChannel] : 1);
    const int64_t image = sharing.extents[kY] * sharing.extents[kX];
    const int64_t least = sharing.cut[kChannel] && image <= kSmallImage
                              ? std::min(image, PixelsOfAThread(sharing))
                              : std::min(sharing.extents[kX], kSmallImage);
    OwnAxes tile = BoxOf(
        sharing,
        std::max(std::min(tuning().product_tile / width, DivideUp(pixels, sharing.wanted_tiles)), least));
    const int64_t parts = DivideUp(DivideUp(sharing.wanted_tiles, 2), DivideUp(pixels, Pixels(tile)));
    const int64_t for_cache = 2 * tuning().product_tile / Pixels(tile);
    tile[kChannel] = EvenTile(tile[kChannel], std::min(DivideUp(tile[kChannel], parts), for_cache),
                              2 * program::kPanelWidth);
    if (!sharing.cut[kChannel]) tile[kChannel] = sharing.extents[kChannel];
    return Balanced(sharing, tile, 2 * program::kPanelWidth);
  }

  int64_t ScratchBytes(const OwnAxes& tile) const override { return BytesOf<Memory>(*this, tile); }

  void Run(const Call& call) const override {
    Scratch scratch(call.scratch);
    const Memory memory(scratch, *this, call.size);
    if (slide_ != nullptr) return Slide(call, memory);
    ForEachClippedSegment(window_.axes[0], call.origin[kY], call.size[kY], [&](const Segment& y) {
      ForEachClippedSegment(window_.axes[1], call.origin[kX], call.size[kX],
                            [&](const Segment& x) { RunPart(call, y, x, memory); });
    });
  }

 private:
  struct Memory {
    Memory(Scratch& scratch, const Channelwise& routine, const OwnAxes& tile)
        : pixels(scratch.Take<const char*>(Pixels(tile))),
          taps(scratch.Take<Tap>(routine.MostTaps())),
          destination(scratch, Pixels(tile)) {}

    const char** pixels;
    Tap* taps;
    DestinationLists destination;
  };

  int64_t MostTaps() const {
    const auto& [y, x] = window_.axes;
    return std::min(y.size, y.input) * std::min(x.size, x.input);
  }

  // A window that was rounded up may reach past the padding, and those taps never count.
  int64_t CountedTaps(const WindowAxis& axis, int64_t origin, const Segment& segment) const {
    if (!counts_padding_) return segment.taps;
    const int64_t room = axis.input + axis.before + axis.after - (origin + segment.first) * axis.stride;
    return std::min(axis.size, DivideUp(room, axis.dilation));
  }

  void Slide(const Call& call, const Memory& memory) const {
    const OwnAxes& strides = call.strides[kInput];
    const WindowAxis& x = window_.axes[1];
    const Destination to = memory.destination.Fill(call, RowBox::Of(call.size, 3));
    SlidingRow row{.x_stride = strides[kInputX],
                   .first_x = call.origin[kX] * x.stride - x.before,
                   .input_width = x.input,
                   .tap_stride = call.strides[kWeights][kInputChannel],
                   .outputs = call.size[kX],
                   .channels = call.size[kChannel]};
    ForEachClippedSegment(window_.axes[0], call.origin[kY], call.size[kY], [&](const Segment& y) {
      row.tap_row_stride = y.tap_input_step * strides[kInputY];
      row.tap_rows = y.taps;
      row.weights = call.data[kWeights] + y.first_tap * x.size * row.tap_stride;
      for (int64_t image = 0; image < call.size[kBatch]; ++image) {
        for (int64_t i = 0; i < y.count; ++i) {
          row.input =
              call.data[kInput] + image * strides[kBatch] + (y.input + i * y.input_step) * strides[kInputY];
          row.first_row = (image * call.size[kY] + y.first + i) * row.outputs;
          slide_(row, to);
        }
      }
    });
  }

  const float* WeightsOf(const Call& call, int64_t tap) const {
    const auto* all = reinterpret_cast<const float*>(call.data[kWeights]);
    if (by_columns_) return all + tap * filters_->columns * ChannelsPadded(*filters_);
    if (filters_) return all + filters_->panels.At(tap * filters_->channels, call.origin[kChannel]);
    return all + tap * call.strides[kWeights][kInputChannel] / Info(Type::kF32).bytes;
  }

  void RunPart(const Call& call, const Segment& y, const Segment& x, const Memory& memory) const {
    const OwnAxes& strides = call.strides[kInput];
    const RowBox box{{call.size[kBatch], y.count, x.count}};
    const Destination to = memory.destination.Fill(call, box, {{0, y.first, x.first}}, {{1, y.step, x.step}});
    const int64_t first = y.taps * x.taps == 0 ? 0 : y.input * strides[kInputY] + x.input * strides[kInputX];
    box.ForEach(
        {strides[kBatch], y.input_step * strides[kInputY], x.input_step * strides[kInputX]},
        [&](int64_t row, int64_t offset) { memory.pixels[row] = call.data[kInput] + first + offset; });
    Tap* tap = memory.taps;
    for (int64_t i = 0; i < y.taps; ++i) {
      for (int64_t j = 0; j < x.taps; ++j, ++tap) {
        tap->offset = i * y.tap_input_step * strides[kInputY] + j * x.tap_input_step * strides[kInputX];
        if (!has_weights_) continue;
        const int64_t index =
            (y.first_tap + i * y.tap_step) * window_.axes[1].size + x.first_tap + j * x.tap_step;
        tap->weights = WeightsOf(call, index);
      }
    }
    const int64_t count =
        CountedTaps(window_.axes[0], call.origin[kY], y) * CountedTaps(window_.axes[1], call.origin[kX], x);
    combine_({box.Count(),
              call.size[kChannel],
              memory.pixels,
              {memory.taps, tap},
              to,
              static_cast<float>(std::max<int64_t>(count, 1)),
              filters_ ? &*filters_ : nullptr,
              call.origin[kChannel]});
  }

  Window window_;
  std::optional<program::Filters> filters_;  // Of a narrow convolution.
  bool by_columns_;
  bool has_weights_;
  bool counts_padding_;
  void (*combine_)(const TapRows& rows);
  SlidingFunction slide_;
};

}  // namespace

RoutineLoop ChannelwiseLoop(const Request& request) {
  const program::Instruction& instruction = request.instruction();
  const Image input(request.Shape(0));
  const Window window = WindowOf(instruction, input);
  std::optional<program::Filters> filters;
  if (ClassOf(instruction.op) == program::OpClass::kConv)
    filters = FiltersOf(instruction, Type::kF32, input, window);
  const std::optional<NarrowSum> narrow = filters ? NarrowSumFor(*filters, request.machine) : std::nullopt;
  RoutineLoop loop =
      ImageLoop(request, std::make_shared<Channelwise>(instruction, window, filters, narrow, request.machine),
                !narrow || narrow->keeps_channels ? InputWalk::kSameChannel : InputWalk::kWindow, Type::kF32);
  if (narrow) loop.readings.push_back({.operand = 1, .preparation = narrow->by_columns});
  if (filters || instruction.operands.size() == 1) return loop;
  // The input has no use for the last axis, so it counts the weights' taps.
  loop.extents[kInputChannel] = window.Taps();
  loop.readings.push_back({1, {0, 0, 0, 1, 0, 0, input.channels}, kChannel, Type::kF32});
  return loop;
}

}  // namespace onnx_fuse::engine
