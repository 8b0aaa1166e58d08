#include "tests/differential/windows.h"

namespace onnx_fuse::differential {
namespace {

constexpr int64_t kInPadding = -1;
constexpr int64_t kPastPadding = -2;

bool IsPool(Sliding sliding) { return sliding == Sliding::kPool || sliding == Sliding::kUndilatedPool; }

Window AnyKernel(Draft& draft, Sliding sliding, size_t rank, bool keep_size) {
  Window window{};
  window.kernel = rank == 1   ? draft.OneOf({1, 2, 3, 3, 4, 5, 7, 11, 16})
                  : rank == 2 ? draft.OneOf({1, 1, 2, 3, 3, 3, 3, 4, 5, 7})
                              : draft.Between(1, 3);
  if (!keep_size) window.stride = draft.OneOf({1, 1, 1, 2, 2, 2, 3, rank == 1 ? 8 : 4});
  if (sliding != Sliding::kUndilatedPool && draft.Chance(20)) window.dilation = draft.OneOf({2, 2, 3, 5});
  return window;
}

void Split(Window& window, int64_t padding, bool more_after) {
  window.before = more_after ? padding / 2 : padding - padding / 2;
  window.after = padding - window.before;
}

void PadForward(Draft& draft, Window& window, Sliding sliding, std::string_view mode, bool centred) {
  if (mode.starts_with("SAME")) {
    window.stride = std::min(window.stride, window.kernel);
    const int64_t travel = (window.size - 1) / window.stride * window.stride;
    return Split(window, travel + window.extent() - window.size, mode == "SAME_UPPER");
  }
  // A pool's padding must be less than its kernel.
  const int64_t most = IsPool(sliding) ? window.kernel - 1 : window.extent();
  if (mode == "NOTSET") {
    Split(window, std::min(window.extent() - 1, 2 * most), true);
    if (!centred) {
      window.before = draft.Between(0, most);
      window.after = draft.Between(0, most);
    }
  }
  if (window.extent() <= window.size + window.before + window.after) return;
  window = {window.size, std::min(window.kernel, window.size), window.stride};
}

void CountForward(Window& window, bool rounds_up) {
  const int64_t travel = window.size + window.before + window.after - window.extent();
  window.count = (travel + (rounds_up ? window.stride - 1 : 0)) / window.stride + 1;
  if ((window.count - 1) * window.stride >= window.size + window.before && rounds_up) --window.count;
}

// Returns the output padding.
int64_t CropTransposed(Draft& draft, Window& window, std::string_view mode, bool by_shape) {
  if (mode.starts_with("SAME")) window.stride = std::min(window.stride, window.kernel);
  const int64_t extra =
      mode == "NOTSET" && !by_shape && draft.Chance(40) ? draft.Between(0, window.stride - 1) : 0;
  const int64_t full = (window.size - 1) * window.stride + window.extent() + extra;
  if (mode.starts_with("SAME")) Split(window, full - window.size * window.stride, mode == "SAME_UPPER");
  if (mode == "NOTSET") {
    const int64_t crop = draft.Between(0, std::min(full - 1, window.extent()));
    Split(window, crop, false);
    if (!by_shape && draft.Chance(30)) window.after = crop - (window.before = draft.Between(0, crop));
  }
  window.count = full - window.before - window.after;
  return extra;
}

// The input position that a tap reads.
int64_t Source(const Window& window, Sliding sliding, int64_t position, int64_t tap) {
  if (sliding == Sliding::kTransposed) {
    const int64_t at = position + window.before - tap * window.dilation;
    return at >= 0 && at % window.stride == 0 && at / window.stride < window.size ? at / window.stride
                                                                                  : kInPadding;
  }
  const int64_t at = position * window.stride + tap * window.dilation - window.before;
  return at >= window.size + window.after ? kPastPadding : at < 0 || at >= window.size ? kInPadding : at;
}

}  // namespace

Dims Windows::Each(int64_t Window::* field) const {
  Dims values;
  for (const Window& window : axes) values.push_back(window.*field);
  return values;
}

Windows AnyWindows(Draft& draft, const Dims& image, Sliding sliding, bool keep_size) {
  const size_t rank = image.size() - 2;
  const std::string mode =
      draft.Chance(80) ? "NOTSET" : draft.OneOf({"SAME_UPPER", "SAME_LOWER", keep_size ? "NOTSET" : "VALID"});
  const bool square = draft.Chance(70);
  const bool centred = keep_size || draft.Chance(50);
  const bool rounds_up =
      IsPool(sliding) && !keep_size && draft.opset >= 10 && mode == "NOTSET" && draft.Chance(30);
  const bool by_shape = sliding == Sliding::kTransposed && mode == "NOTSET" && draft.Chance(15);
  const Window first = AnyKernel(draft, sliding, rank, keep_size);
  Windows windows{sliding};
  Dims extras;
  for (const int64_t size : std::span(image).subspan(2)) {
    Window& window = windows.axes.emplace_back(square ? first : AnyKernel(draft, sliding, rank, keep_size));
    window.size = size;
    // ONNX Runtime takes no dilation with SAME, and a dilated pool cannot pad enough to keep its size.
    if (mode.starts_with("SAME") || (keep_size && IsPool(sliding))) window.dilation = 1;
    if (sliding == Sliding::kTransposed) {
      extras.push_back(CropTransposed(draft, window, mode, by_shape));
    } else {
      PadForward(draft, window, sliding, mode, centred);
      CountForward(window, rounds_up);
    }
  }
  const auto give = [&](const char* name, const Dims& values, int64_t usual, bool may_say_usual = true) {
    if (std::ranges::count(values, usual) < std::ssize(values) || (may_say_usual && draft.Chance(50)))
      windows.attributes.push_back({name, values});
  };
  if (IsPool(sliding) || draft.Chance(70))
    windows.attributes.push_back({"kernel_shape", windows.Each(&Window::kernel)});
  give("strides", windows.Each(&Window::stride), 1);
  give("dilations", windows.Each(&Window::dilation), 1, sliding != Sliding::kUndilatedPool);
  give("output_padding", extras, 0, false);
  Dims pads = windows.Each(&Window::before);
  for (const Window& window : windows.axes) pads.push_back(window.after);
  if (mode == "NOTSET" && !by_shape) give("pads", pads, 0);
  if (mode != "NOTSET") windows.attributes.push_back({"auto_pad", mode});
  if (by_shape) windows.attributes.push_back({"output_shape", windows.Each(&Window::count)});
  if (rounds_up) windows.attributes.push_back({"ceil_mode", int64_t{1}});
  return windows;
}

Array Patches(const Array& x, const Windows& windows, const Range& padding) {
  // For each position and tap, the offset within a channel. It grows by one axis at a time.
  Dims offsets = {0};
  int64_t taps = 1;
  for (const Window& window : windows.axes) {
    Dims grown;
    for (size_t patch = 0; patch < offsets.size(); patch += taps) {
      for (int64_t position = 0; position < window.count; ++position) {
        for (const int64_t offset : std::span(offsets).subspan(patch, taps)) {
          for (int64_t tap = 0; tap < window.kernel; ++tap) {
            const int64_t at = Source(window, windows.sliding, position, tap);
            grown.push_back(at < 0 || offset < 0 ? std::min(at, offset) : offset * window.size + at);
          }
        }
      }
    }
    offsets = std::move(grown);
    taps *= window.kernel;
  }
  Array patches{{x.dims[0], x.dims[1], std::ssize(offsets) / taps, taps}};
  const int64_t pixels = Count(windows.Each(&Window::size));
  for (int64_t channel = 0; channel < x.dims[0] * x.dims[1]; ++channel) {
    for (const int64_t offset : offsets)
      patches.elements.push_back(offset >= 0            ? x.elements[channel * pixels + offset]
                                 : offset == kInPadding ? padding
                                                        : Range());
  }
  return patches;
}

}  // namespace onnx_fuse::differential
