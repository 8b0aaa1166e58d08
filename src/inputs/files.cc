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
#include "onnx/onnx-data.pb.h"
#include "src/inputs/containers.h"
#include "src/inputs/npz.h"
#include "src/ir/proto.h"

namespace onnx_fuse::inputs {
namespace {

namespace fs = std::filesystem;

// What numpy.savez calls its unnamed arrays.
constexpr std::string_view kPositional = "arr_";

// The name in a feed of an array that has this name in a file.
std::string FeedName(const Model& model, const std::string& name) {
  std::string_view rest = name;
  size_t position = 0;
  const std::vector<const Value*> required = RequiredInputs(model);
  const bool is_positional = FindPart(model, name).input == nullptr &&
                             absl::ConsumePrefix(&rest, kPositional) && absl::SimpleAtoi(rest, &position) &&
                             position < required.size();
  return is_positional ? required[position]->name() : name;
}

fs::path InputFileName(const fs::path& folder, int index) {
  return folder / absl::StrCat("input_", index, ".pb");
}

bool IsDataSet(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(InputFileName(path, 0), ignored);
}

// The tensors in a SequenceProto, MapProto or OptionalProto.
absl::StatusOr<std::vector<Tensor>> ReadContainer(std::istream& stream, const Contents& contents) {
  onnx::OptionalProto all;
  google::protobuf::Message* stored = &all;
  if (!contents.optional && contents.kind == Contents::Kind::kMap) stored = all.mutable_map_value();
  if (!contents.optional && contents.kind == Contents::Kind::kSequence) stored = all.mutable_sequence_value();
  if (!stored->ParseFromIstream(&stream))
    return absl::InvalidArgumentError(absl::StrCat("is not an ", stored->GetTypeName()));
  const onnx::MapProto& map = all.map_value();
  auto protos = (all.has_map_value() ? map.values() : all.sequence_value()).tensor_values();
  if (all.has_tensor_value()) *protos.Add() = all.tensor_value();
  std::vector<Tensor> tensors;
  for (const onnx::TensorProto& proto : protos) {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, TensorTable().Read(proto));
    tensors.push_back(std::move(tensor));
  }
  if (tensors.empty() && stored != &all)
    return absl::UnimplementedError("is empty, which ONNX Runtime's C API cannot feed");
  if (!all.has_map_value()) return tensors;

  const std::vector<int64_t> dims = {std::ssize(tensors)};
  std::vector<double> numbers;
  std::vector<std::string> texts;
  for (const Tensor& tensor : tensors) {
    if (tensor.size() != 1) return absl::InvalidArgumentError("holds a value that is not a scalar");
    numbers.push_back(tensor.ToScalar().value_or(0));
    std::ranges::copy(tensor.strings(), std::back_inserter(texts));
  }
  return std::vector{map.string_keys().empty()
                         ? Tensor::Ints({map.keys().begin(), map.keys().end()})
                         : Tensor::FromStrings({map.string_keys_size()},
                                               {map.string_keys().begin(), map.string_keys().end()}),
                     texts.size() == tensors.size() ? Tensor::FromStrings(dims, texts)
                                                    : FromDoubles(ElementType::kFloat64, dims, numbers)};
}

absl::StatusOr<Feed> ReadDataSet(const fs::path& folder, const Model& model) {
  const std::vector<const Value*> required = RequiredInputs(model);
  Feed feed;
  for (int i = 0;; ++i) {
    std::ifstream stream(InputFileName(folder, i), std::ios::binary);
    if (!stream) return feed;
    if (i < required.size() && required[i]->type().container) {
      const absl::StatusOr<std::vector<Tensor>> parts = ReadContainer(stream, ContentsOf(*required[i]));
      if (!parts.ok())
        return absl::InvalidArgumentError(absl::StrCat("input_", i, ".pb ", parts.status().message()));
      for (int part = 0; part < parts->size(); ++part)
        feed.emplace(PartName(*required[i], part), (*parts)[part]);
      continue;
    }
    onnx::TensorProto proto;
    if (!proto.ParseFromIstream(&stream)) {
      return absl::InvalidArgumentError(absl::StrCat("input_", i, ".pb is not a TensorProto"));
    }
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, TensorTable().Read(proto));
    feed.insert_or_assign(FindPart(model, proto.name()).input ? proto.name() : absl::StrCat(kPositional, i),
                          tensor);
  }
}

// NumPy's default types are seldom a model's, so a tensor is converted where no more than rounding is lost.
absl::StatusOr<Tensor> ConvertFor(const std::string& name, ElementType type, const Tensor& tensor) {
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
  return absl::InvalidArgumentError(absl::StrCat("input '", name, "' is ", TypeName(type),
                                                 ", which cannot hold the ", TypeName(tensor.type()),
                                                 " values given"));
}

absl::StatusOr<Feed> ReadFeed(const fs::path& path, const Model& model) {
  ABSL_ASSIGN_OR_RETURN(const Feed stored, IsDataSet(path) ? ReadDataSet(path, model) : ReadNpz(path));
  const std::vector<const Value*> required = RequiredInputs(model);
  const auto is_optional = [](const Value* input) { return ContentsOf(*input).optional; };
  if (stored.empty() && !std::ranges::all_of(required, is_optional))
    return absl::InvalidArgumentError("holds no arrays");
  Feed feed;
  for (const auto& [stored_name, tensor] : stored) {
    const std::string name = FeedName(model, stored_name);
    const Part part = FindPart(model, name);
    if (part.input == nullptr) {
      const auto append_name = [](std::string* out, const Value* value) { *out += PartName(*value, 0); };
      return absl::InvalidArgumentError(absl::StrCat("the model has no input '", name, "'; its inputs are: ",
                                                     absl::StrJoin(required, ", ", append_name)));
    }
    ABSL_ASSIGN_OR_RETURN(Tensor converted, ConvertFor(name, part.type, tensor));
    feed.insert_or_assign(name, std::move(converted));
  }
  size_t used = 0;
  for (const Value* input : model.graph().inputs()) used += PartsIn(feed, *input).size();
  if (used < feed.size()) return absl::InvalidArgumentError("a sequence or a map lacks one of its arrays");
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
