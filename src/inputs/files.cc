#include "src/inputs/files.h"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "src/inputs/npz.h"
#include "src/ir/proto.h"

namespace onnx_fuse::inputs {
namespace {

namespace fs = std::filesystem;

// What numpy.savez calls its unnamed arrays.
constexpr std::string_view kPositional = "arr_";

const Value* FindInput(const Model& model, std::string_view name) {
  const auto& all = model.graph().inputs();
  if (const auto it = std::ranges::find(all, name, &Value::name); it != all.end()) return *it;
  size_t position = 0;
  if (!absl::ConsumePrefix(&name, kPositional) || !absl::SimpleAtoi(name, &position)) return nullptr;
  const std::vector<const Value*> required = RequiredInputs(model);
  return position < required.size() ? required[position] : nullptr;
}

fs::path InputFileName(const fs::path& folder, int index) {
  return folder / absl::StrCat("input_", index, ".pb");
}

bool IsDataSet(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(InputFileName(path, 0), ignored);
}

absl::StatusOr<Feed> ReadDataSet(const fs::path& folder, const Model& model) {
  Feed feed;
  for (int i = 0;; ++i) {
    std::ifstream stream(InputFileName(folder, i), std::ios::binary);
    if (!stream) return feed;
    onnx::TensorProto proto;
    if (!proto.ParseFromIstream(&stream)) {
      return absl::InvalidArgumentError(absl::StrCat("input_", i, ".pb is not a TensorProto"));
    }
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, TensorTable().Read(proto));
    feed.insert_or_assign(FindInput(model, proto.name()) ? proto.name() : absl::StrCat(kPositional, i),
                          tensor);
  }
}

// NumPy's default types are seldom a model's, so a tensor is converted where no more than rounding is lost.
absl::StatusOr<Tensor> ConvertFor(const Value& input, const Tensor& tensor) {
  const ElementType type = input.element_type();
  if (type == tensor.type() || type == ElementType::kUnknown) return tensor;
  if (IsNumeric(type) && IsNumeric(tensor.type())) {
    const std::vector<double> values = *tensor.ToDoubles();
    const bool is_signed = TypeName(type).starts_with("int");
    const double limit = type == ElementType::kBool ? 2 : std::exp2(std::min(53, BitWidth(type) - is_signed));
    const auto fits = [&](double v) {
      return v == std::trunc(v) && v < limit && v >= (is_signed ? -limit : 0);
    };
    if (IsFloat(type) || std::ranges::all_of(values, fits)) return FromDoubles(type, tensor.dims(), values);
  }
  return absl::InvalidArgumentError(absl::StrCat("input '", input.name(), "' is ", TypeName(type),
                                                 ", which cannot hold the ", TypeName(tensor.type()),
                                                 " values given"));
}

absl::StatusOr<Feed> ReadFeed(const fs::path& path, const Model& model) {
  ABSL_ASSIGN_OR_RETURN(const Feed stored, IsDataSet(path) ? ReadDataSet(path, model) : ReadNpz(path));
  const std::vector<const Value*> required = RequiredInputs(model);
  if (stored.empty() && !required.empty()) return absl::InvalidArgumentError("holds no arrays");
  Feed feed;
  for (const auto& [name, tensor] : stored) {
    const Value* input = FindInput(model, name);
    if (input == nullptr) {
      const auto append_name = [](std::string* out, const Value* value) { *out += value->name(); };
      return absl::InvalidArgumentError(absl::StrCat("the model has no input '", name, "'; its inputs are: ",
                                                     absl::StrJoin(required, ", ", append_name)));
    }
    ABSL_ASSIGN_OR_RETURN(Tensor converted, ConvertFor(*input, tensor));
    feed.insert_or_assign(input->name(), std::move(converted));
  }
  return feed;
}

absl::StatusOr<std::vector<fs::path>> ListCases(const fs::path& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  if (error) return absl::NotFoundError(absl::StrCat(path.string(), ": ", error.message()));
  if (!is_folder || IsDataSet(path)) return std::vector{path};
  std::vector<fs::path> cases;
  for (const fs::path& entry : fs::directory_iterator(path, error)) {
    if (IsDataSet(entry) || absl::EndsWithIgnoreCase(entry.string(), ".npz")) cases.push_back(entry);
  }
  if (cases.empty()) {
    return absl::NotFoundError(path.string() + ": holds no input_0.pb, test_data_set folder or .npz file");
  }
  std::ranges::sort(cases);
  return cases;
}

}  // namespace

absl::StatusOr<std::vector<InputFile>> ReadInputFiles(const std::vector<fs::path>& paths,
                                                      const Model& model) {
  std::vector<InputFile> files;
  for (const fs::path& given : paths) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> cases, ListCases(given));
    for (const fs::path& path : cases) {
      absl::StatusOr<Feed> feed = ReadFeed(path, model);
      if (!feed.ok())
        return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", feed.status().message()));
      files.emplace_back(path, *std::move(feed));
    }
  }
  return files;
}

}  // namespace onnx_fuse::inputs
