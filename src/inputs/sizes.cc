#include "src/inputs/sizes.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "src/inputs/decoder.h"
#include "src/inputs/tables.h"

namespace onnx_fuse::inputs {
namespace {

// Models often declare a size as dynamic that is in fact one of these.
constexpr int64_t kUsualLengths[] = {224, 256, 384, 512, 3, 1};
constexpr int64_t kUsualSignalLengths[] = {512, 576, 256, 224, 384, 1024, 3000, 16000, 3, 1};

// The ordinary cases are about this long, and cover shorter tables.
constexpr int64_t kOrdinaryLength = 70;

int CountDynamicAxes(const Value& input, int first, int end) {
  int count = 0;
  for (int axis = first; axis < end; ++axis) count += !(*input.shape())[axis].is_constant();
  return count;
}

bool MayBeSignal(const Input& input) {
  const Value& value = *input.value;
  // Of a spectrogram, the bands may be declared as dynamic too.
  const int first = value.rank() == 3 && DictatedSize(value, 1) > 0 ? 2 : 1;
  return value.rank() <= 3 && input.role != Role::kIndex && CountDynamicAxes(value, first, value.rank()) <= 1;
}

bool IsImage(const Input& input) {
  return input.role == Role::kData && input.value->rank() == 4 && CountDynamicAxes(*input.value, 1, 4) >= 2;
}

double At(const Dim& dim, int64_t size) {
  return dim.Evaluate([size](std::string_view) { return size; });
}

}  // namespace

SizeGuide::SizeGuide(const Model& model, std::span<const Input> inputs)
    : model_(model),
      takes_images_(std::ranges::any_of(inputs, IsImage) && !Decoder::Of(model)),
      takes_signals_(std::ranges::all_of(inputs, MayBeSignal)) {
  model.ForEachNode([&](const Node& node) {
    for (const Value* output : node.outputs()) {
      if (output != nullptr && output->shape()) shapes_.push_back(&*output->shape());
    }
  });
  // A model that is given a state takes its signal in short pieces.
  const auto is_signal_or_state = [](const Input& input) {
    return input.role == Role::kData && IsFloat(input.value->element_type()) && input.value->rank() > 1;
  };
  stride_ = takes_signals_ && std::ranges::count_if(inputs, is_signal_or_state) == 1 ? Stride() : 1;
  for (const int64_t length : PositionTableLengths(model, inputs)) {
    if (length > kOrdinaryLength && !takes_images_) table_lengths_.push_back(length);
  }
}

int64_t SizeGuide::Stride() const {
  constexpr int64_t kLong = 1 << 20;
  constexpr double kMostSamples = 512;
  constexpr double kFewestSamples = 8;  // The ordinary lengths survive a smaller stride.
  double stride = 1;
  for (const Shape* shape : shapes_) {
    for (const Dim& dim : *shape) {
      const double steps = At(dim, 2 * kLong) - At(dim, kLong);
      if (steps > 0) stride = std::max(stride, kLong / steps);
    }
  }
  return stride < kFewestSamples ? 1 : std::lround(std::min(stride, kMostSamples));
}

bool SizeGuide::gives_few_values() const {
  constexpr int64_t kSize = 5;
  constexpr double kFewValues = 4;
  return std::ranges::any_of(model_.graph().outputs(), [](const Value* output) {
    return IsFloat(output->element_type()) && output->shape() &&
           At(Product(*output->shape()), kSize) <= kSize * kFewValues;
  });
}

bool SizeGuide::has_unbounded_work() const {
  bool found = false;
  model_.ForEachNode([&](const Node& node) {
    const Value* result = node.Is("ConvTranspose") ? node.output() : nullptr;
    found |= result != nullptr && (result->rank() < 1 || result->shape()->back().HasUnknown());
  });
  return found;
}

bool SizeGuide::IsAffordable(int64_t length) const {
  constexpr double kMostElements = 1 << 26;
  // Up to here, any model can afford its attention. Past it, a size that is unknown counts as the length.
  constexpr int64_t kSafeSteps = 1024;
  std::vector<std::string> batches;
  for (const Value* input : RequiredInputs(model_)) {
    if (input->rank() > 1 && !input->shape()->front().HasUnknown())
      batches.push_back(input->shape()->front().ToString());
  }
  const auto size_of = [&](std::string_view name) {
    const bool is_short =
        name.empty() ? length <= kSafeSteps * stride_ : std::ranges::count(batches, name) > 0;
    return is_short ? 1 : length;
  };
  return std::ranges::all_of(shapes_, [&](const Shape* shape) {
    double elements = 1;
    for (const Dim& dim : *shape) elements *= dim.Evaluate(size_of);
    return StaticDims(*shape) || elements <= kMostElements;
  });
}

std::vector<Sizes> SizeGuide::Ladder(const Wish& wish) const {
  // Attention over an image grows with the fourth power of its side.
  const auto affordable = [&](int64_t length) {
    constexpr int64_t kShortest = 16;
    while (length >= 2 * kShortest && !IsAffordable(length * stride_)) length /= 2;
    return length * stride_;
  };
  std::vector<int64_t> lengths = {affordable(wish.sizes.length), affordable(wish.round_length)};
  std::vector<Sizes> ladder = {{wish.sizes.batch, lengths[0], wish.sizes.distinct}};
  std::ranges::copy(takes_signals_ ? std::span<const int64_t>(kUsualSignalLengths) : kUsualLengths,
                    std::back_inserter(lengths));
  for (const int64_t length : lengths) {
    for (const int64_t batch : {wish.sizes.batch, int64_t{1}}) {
      ladder.push_back({batch, length});
      ladder.push_back({.batch = batch, .length = length, .other_reading = true});
    }
    if (length == wish.sizes.length) ladder.push_back({length, length});  // For square inputs.
  }
  return ladder;
}

std::vector<Sizes> SizeGuide::Sweep() const {
  // Downwards, since it is lengths that leave nothing which crash a runtime.
  const int64_t longest = takes_signals_ ? 2048 : 320;
  std::vector<Sizes> sweep;
  for (const int64_t step : {32, 16, 10, 1}) {
    for (int64_t length = longest / step * step; length > 0; length -= step) {
      for (const bool other : {false, true}) sweep.push_back({.length = length, .other_reading = other});
    }
  }
  return sweep;
}

std::vector<Sizes> SizeGuide::ToTableEnds() const {
  std::vector<Sizes> ladder;
  for (int64_t rows : table_lengths_ | std::views::reverse) {
    while (rows > kOrdinaryLength && !IsAffordable(rows * stride_)) rows = rows * 3 / 4;
    // Positions may start at 1 or 2, and a decoder's are shared between the cache and the new tokens.
    for (const int64_t length : {rows, rows - 1, rows - 2, rows / 2, rows / 2 - 1}) {
      if (length * 2 > kOrdinaryLength) ladder.push_back({1, length * stride_});
    }
  }
  std::ranges::stable_sort(ladder, std::greater(), &Sizes::length);
  return ladder;
}

}  // namespace onnx_fuse::inputs
