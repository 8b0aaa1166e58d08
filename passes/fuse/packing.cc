#include "passes/fuse/packing.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "hwy/base.h"
#include "passes/fuse/spared.h"
#include "passes/fuse/tied_lookups.h"

namespace onnx_fuse::fuse {
namespace {

using program::kPanelWidth;
using Form = Source::Form;

// Where the matrix's elements lie in the original tensor.
class Original {
 public:
  Original(const WeightMatrix& matrix, int64_t groups)
      : matrix_(matrix), group_columns_(matrix.columns / groups) {}

  int64_t Row(int64_t tap, int64_t channel) const {
    return (matrix_.columns_first ? channel : channel * group_columns_) * matrix_.taps + tap;
  }
  int64_t Column(int64_t column) const {
    if (matrix_.columns_first) return column * matrix_.channels * matrix_.taps;
    return (column / group_columns_ * matrix_.channels * group_columns_ + column % group_columns_) *
           matrix_.taps;
  }

 private:
  const WeightMatrix& matrix_;
  int64_t group_columns_;
};

template <typename From, typename To, typename Convert>
void WritePanels(const Tensor& tensor, const WeightMatrix& matrix, int64_t groups, Convert convert,
                 const Tensor::Sink& sink) {
  const Original original(matrix, groups);
  const program::Panels all = matrix.All();
  const int64_t group = all.Group();
  // In the order of the source's memory, and enough that each visit to one of its rows reads several lines.
  const int64_t columns_at_once = matrix.columns_first ? kPanelWidth : 8 * kPanelWidth;
  const char* source = tensor.bytes().data();
  std::vector<To> panels;
  std::vector<int64_t> starts;
  for (int64_t first = 0; first < matrix.columns; first += columns_at_once) {
    const program::Panels part{all.type, all.depth, std::min(columns_at_once, matrix.columns - first)};
    panels.assign(part.Bytes() / sizeof(To), To());
    const int64_t panel_elements = part.PanelBytes() / sizeof(To);
    starts.clear();
    for (int64_t column = 0; column < part.columns; ++column)
      starts.push_back(original.Column(first + column));
    for (int64_t channel = 0; channel < matrix.channels; ++channel) {
      for (int64_t tap = 0; tap < matrix.taps; ++tap) {
        const char* row = source + original.Row(tap, channel) * sizeof(From);
        To* to = panels.data() + part.At(tap * matrix.tap.Steps() * group + channel, 0);
        for (int64_t column = 0; column < part.columns; column += kPanelWidth, to += panel_elements) {
          const int64_t count = std::min(kPanelWidth, part.columns - column);
          if (std::is_same_v<Convert, std::identity> && group == 1 &&
              starts[column + count - 1] - starts[column] == kPanelWidth - 1 && count == kPanelWidth) {
            std::memcpy(to, row + starts[column] * sizeof(From), kPanelWidth * sizeof(To));
            continue;
          }
          for (int64_t i = 0; i < count; ++i) {
            From element;
            std::memcpy(&element, row + starts[column + i] * sizeof(From), sizeof(element));
            to[i * group] = convert(element);
          }
        }
      }
    }
    sink({reinterpret_cast<const char*>(panels.data()), panels.size() * sizeof(To)});
  }
}

bool GainsFromBFloat16(const Node& node, const Weighted& product) {
  const std::vector<int64_t>& dims = product.weight->constant()->dims();
  // The instructions take pairs.
  if (product.kind == Weighted::Kind::kMatMul) return dims[product.transposes_weight ? 1 : 0] % 2 == 0;
  const auto is_one = [](int64_t stride) { return stride == 1; };
  const bool suits_winograd =
      product.kind == Weighted::Kind::kConv && product.groups == 1 && dims.back() >= 3 &&
      std::ranges::all_of(node.Ints("strides").value_or(std::vector<int64_t>()), is_one);
  constexpr int64_t kFewestChannels = 8;
  return !suits_winograd && dims[product.kind == Weighted::Kind::kConv ? 1 : 0] >= kFewestChannels;
}

bool IsPackable(const Weighted& product) {
  const int rank = product.weight->rank();
  return product.weight->constant() != nullptr && !product.IsDepthwise() &&
         (product.kind == Weighted::Kind::kMatMul ? rank == 2 && product.x->rank() >= 2
                                                  : rank == 3 || rank == 4);
}

}  // namespace

Source WeightOf(const Node& node, const Options& options) {
  const Weighted product = *WeightedOf(node);
  Source weight{product.weight,
                product.kind == Weighted::Kind::kConv || product.transposes_weight ? Form::kPackedTransposed
                                                                                   : Form::kPacked,
                product.is_integer ? ElementType::kInt8 : product.weight->element_type(),
                product.kind == Weighted::Kind::kConvTranspose ? product.groups : 1};
  // Cast knows bfloat16 from opset 13.
  if (PrecisionOf(node, options) == Precision::kBfloat16 && weight.packed_type == ElementType::kFloat32 &&
      node.graph().model().opset() >= 13 && GainsFromBFloat16(node, product)) {
    weight.packed_type = ElementType::kBfloat16;
  }
  return weight;
}

Objection ObjectToPacking(const Node& node, const Options& options) {
  if (!IsPackable(*WeightedOf(node)))
    return UnknownOperand("Its weight is not a constant of a rank that has a kernel.");
  const Source weight = WeightOf(node, options);
  const ElementType type = weight.value->element_type();
  if (weight.packed_type == ElementType::kInt8
          ? !IsByte(type)
          : type != ElementType::kFloat32 && type != ElementType::kFloat16)
    return UnsupportedType("The weight is " + TypeName(type) + ".");
  const Tensor& tensor = *weight.value->constant();
  if (tensor.size() == 0) return UnsupportedOp("The weight is empty.");
  if (weight.groups < 1 || tensor.dims()[0] % weight.groups != 0)
    return UnknownOperand("Its groups do not fit its weight.");
  bool is_shared = weight.value->uses().size() > kMostWeightReaders || IsGraphOutput(*weight.value);
  if (!is_shared) {
    ForEachUse(*weight.value, [&](const Use& use) {
      if (LooksUpColumns(*use.node, weight)) return;
      const std::optional<Weighted> other = WeightedOf(*use.node);
      const bool is_its_weight = other && other->weight == weight.value &&
                                 use.node->input(use.index) != other->x &&
                                 use.node->input(use.index) != other->bias;
      is_shared =
          is_shared || !is_its_weight || !IsPackable(*other) || WeightOf(*use.node, options) != weight;
    });
  }
  if (is_shared)
    return SharedWeight("Another node reads the weight as it is, and packing would store it twice.");
  return std::nullopt;
}

WeightMatrix::WeightMatrix(const Source& weight) : columns_first(weight.form != Form::kPacked) {
  std::vector<int64_t> dims = weight.value->constant()->dims();
  if (weight.form == Form::kPackedStack) dims = {dims[0] * dims[1], dims[2]};
  for (const int64_t size : std::span(dims).subspan(2)) taps *= size;
  channels = columns_first ? dims[1] : dims[0] / weight.groups;
  columns = columns_first ? dims[0] : dims[1] * weight.groups;
  tap = {*StoredAs(weight.packed_type), channels, columns};
}

Tensor Pack(const Source& weight) {
  const WeightMatrix matrix(weight);
  const Tensor& tensor = *weight.value->constant();
  const auto lazily = [&]<typename From, typename To>(auto convert, From, To) {
    return Tensor::Lazy(weight.packed_type, matrix.All().Shape(), {tensor},
                        [=, groups = weight.groups](const Tensor::Sink& sink) {
                          WritePanels<From, To>(tensor, matrix, groups, convert, sink);
                        });
  };
  switch (weight.packed_type) {
    case ElementType::kBfloat16:
      return lazily([](float x) { return hwy::BitCastScalar<uint16_t>(hwy::BF16FromF32(x)); }, float(),
                    uint16_t());
    case ElementType::kFloat16:
      return lazily(std::identity(), uint16_t(), uint16_t());
    case ElementType::kInt8:
      return lazily([flip = tensor.type() == ElementType::kUint8 ? 0x80 : 0](uint8_t x) { return x ^ flip; },
                    uint8_t(), uint8_t());
    default:
      return lazily(std::identity(), uint32_t(), uint32_t());
  }
}

}  // namespace onnx_fuse::fuse
