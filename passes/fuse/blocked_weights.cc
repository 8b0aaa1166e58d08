#include "passes/fuse/blocked_weights.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "src/program/panels.h"

namespace onnx_fuse::fuse {
namespace {

using program::kPanelWidth;

// The scales of a model that was trained in bfloat16 are its weights times a power of two.
bool FitsBFloat16(const Tensor& floats) {
  const std::string_view bytes = floats.bytes();
  bool fits = true;
  for (size_t at = 0; fits && at < bytes.size(); at += sizeof(float))
    fits = bytes[at] == 0 && bytes[at + 1] == 0;
  floats.Evict();
  return fits;
}

// Keeps the last kKept bytes of each group of kGroup.
template <int kGroup, int kKept>
void WritePanels(const Tensor& tensor, int64_t columns, const Tensor::Sink& sink) {
  const int64_t groups = tensor.byte_size() / columns / kGroup;
  const char* from = tensor.bytes().data() + kGroup - kKept;
  std::string panel;
  for (int64_t first = 0; first < columns; first += kPanelWidth) {
    panel.assign(groups * kPanelWidth * kKept, 0);
    for (int64_t column = 0; column < std::min(kPanelWidth, columns - first); ++column) {
      for (int64_t group = 0; group < groups; ++group, from += kGroup)
        std::memcpy(panel.data() + (group * kPanelWidth + column) * kKept, from, kKept);
    }
    sink(panel);
  }
}

}  // namespace

Source InPanels(Value* rows, int64_t columns, int64_t word) {
  return {.value = rows,
          .form = Source::Form::kInPanels,
          .packed_type = rows->element_type(),
          .rows = rows,
          .columns = columns,
          .word = word};
}

Source ScalesInPanels(Value* scales, int64_t columns) {
  Source source = InPanels(scales, columns, 1);
  // Cast knows bfloat16 from opset 13.
  if (scales->element_type() == ElementType::kFloat32 && scales->graph().model().opset() >= 13 &&
      FitsBFloat16(*scales->constant()))
    source.packed_type = ElementType::kBfloat16;
  return source;
}

Tensor PackInPanels(const Source& source) {
  const Tensor& tensor = *source.rows->constant();
  const int64_t columns = source.columns;
  const ElementType type = source.packed_type;
  const int64_t from = source.word * BitWidth(tensor.type()) / 8;
  const auto write = from == 1               ? WritePanels<1, 1>
                     : from == 2             ? WritePanels<2, 2>
                     : type == tensor.type() ? WritePanels<4, 4>
                                             : WritePanels<4, 2>;
  return Tensor::Lazy(type,
                      {(columns + kPanelWidth - 1) / kPanelWidth, tensor.size() / columns / source.word,
                       kPanelWidth, source.word},
                      {tensor}, [=](const Tensor::Sink& sink) { write(tensor, columns, sink); });
}

}  // namespace onnx_fuse::fuse
