// ONNX's printer rounds numbers to six digits, and leaves out the elements of narrow types. So it prints a
// reference for each tensor, and the elements are put in afterwards.
#include "src/ir/print.h"

#include <algorithm>
#include <locale>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "fmt/ranges.h"
#include "onnx/defs/printer.h"
#include "src/ir/proto.h"

namespace onnx_fuse {
namespace {

// For attributes. One without a point would be read as an integer.
class ExactFloats : public std::num_put<char> {
  iter_type do_put(iter_type out, std::ios_base&, char, double value) const override {
    return std::ranges::copy(fmt::format("{:#}", static_cast<float>(value)), out).out;
  }
};

void Refer(onnx::TensorProto& tensor, const std::string& key, const std::string& value) {
  tensor.clear_external_data();
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  onnx::StringStringEntryProto& entry = *tensor.add_external_data();
  entry.set_key(key);
  entry.set_value(value);
}

std::string Elements(const Tensor& tensor) {
  const auto list = [](const auto& values) { return fmt::format("{{{}}}", fmt::join(values, ",")); };
  if (tensor.type() == ElementType::kFloat64) return list(*tensor.ToDoubles());
  if (tensor.type() == ElementType::kFloat32) {
    const std::vector<double> values = *tensor.ToDoubles();
    return list(std::vector<float>(values.begin(), values.end()));
  }
  // Narrow floats are written as their bits, and types under 8 bits as packed bytes.
  const ElementType bits = BitWidth(tensor.type()) == 16 ? ElementType::kUint16 : ElementType::kUint8;
  const std::vector<int64_t> values =
      *(IsInteger(tensor.type()) ? tensor : Tensor::FromBytes(bits, {}, std::string(tensor.bytes())))
           .ToInts();
  return tensor.type() == ElementType::kUint64 ? list(std::vector<uint64_t>(values.begin(), values.end()))
                                               : list(values);
}

}  // namespace

std::string ToText(onnx::ModelProto proto) {
  std::vector<Tensor> tensors;
  ForEachTensor(proto, [&](onnx::TensorProto& tensor) {
    absl::StatusOr<Tensor> data = TensorTable().Read(tensor);
    if (!data.ok() || data->type() == ElementType::kString) return;
    Refer(tensor, "#elements", absl::StrCat(tensors.size()));
    tensors.push_back(*std::move(data));
  });
  std::ostringstream stream;
  stream.imbue(std::locale(std::locale::classic(), new ExactFloats));
  stream << proto;
  // A name cannot look like this, since its quotes would be escaped.
  constexpr std::string_view kReference = R"(["#elements": ")";
  std::string text;
  std::string_view rest = stream.view();
  for (size_t at = rest.find(kReference); at != std::string_view::npos; at = rest.find(kReference)) {
    absl::StrAppend(&text, rest.substr(0, at),
                    Elements(tensors.at(std::strtoul(&rest[at + kReference.size()], nullptr, 10))));
    rest.remove_prefix(rest.find(']', at) + 1);
  }
  return absl::StrCat(text, rest);
}

std::string ToText(const Model& model) {
  TensorTable table;
  onnx::ModelProto proto = Export(model, table);
  ForEachTensor(proto, [&](onnx::TensorProto& tensor) {
    if (table.Find(tensor) != nullptr) Refer(tensor, "location", "elided");
  });
  return ToText(std::move(proto));
}

}  // namespace onnx_fuse
