#include "src/inputs/decoder.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace onnx_fuse::inputs {
namespace {

// What "past_key_values.0.key" and "present.0.key" have in common.
std::vector<std::string> Stem(const Value& value) {
  static constexpr std::string_view kTenses[] = {"past", "present", "new",   "next",  "updated",
                                                 "in",   "out",     "input", "output"};
  std::vector<std::string> words =
      absl::StrSplit(absl::StrReplaceAll(absl::AsciiStrToLower(value.name()), {{"key_values", ""}}),
                     absl::ByAnyChar("_.:/- "), absl::SkipEmpty());
  std::erase_if(words, [](const std::string& word) { return std::ranges::count(kTenses, word) > 0; });
  return words;
}

// The dynamic axis that is named as a length, or else the last but one. -1 if there is none.
int PositionAxis(const Value& cache) {
  for (int axis = 1; axis < cache.rank(); ++axis) {
    const std::string name = absl::AsciiStrToLower((*cache.shape())[axis].ToString());
    if (absl::StrContains(name, "past") || absl::StrContains(name, "seq")) return axis;
  }
  return ConstantDim(&cache, -2) < 0 ? cache.rank() - 2 : -1;
}

bool IsOfEncoder(const Input& input) { return absl::StrContainsIgnoreCase(input.value->name(), "encoder"); }

bool IsLengthOfEncoder(const Dim& length, const std::vector<Input>& inputs) {
  return !length.HasUnknown() && std::ranges::any_of(inputs, [&](const Input& input) {
    const int rank = input.value->rank();
    return IsOfEncoder(input) && (rank == 2 || rank == 3) &&
           (*input.value->shape())[1].ToString() == length.ToString();
  });
}

bool IsMask(const Input& input) {
  return !IsOfEncoder(input) &&
         (input.role == Role::kMask || input.role == Role::kPaddingMask || input.role == Role::kAdditiveMask);
}

// The ids into the largest table, or embeddings that are already looked up.
const Input* FindTokens(const std::vector<Input>& inputs) {
  const Input* tokens = nullptr;
  for (const Input& input : inputs) {
    const bool fits = (input.role == Role::kIndex && input.value->rank() == 2) ||
                      (input.value->rank() == 3 && absl::StrContainsIgnoreCase(input.value->name(), "embed"));
    if (fits && !IsOfEncoder(input) && (tokens == nullptr || input.table_size > tokens->table_size))
      tokens = &input;
  }
  return tokens;
}

const Value* FindLogits(const Model& model, const Input& tokens) {
  const auto found = std::ranges::find_if(model.graph().outputs(), [&](const Value* output) {
    const bool is_wide = ConstantDim(output, -1) == tokens.table_size && tokens.table_size > 2;
    return IsFloat(output->element_type()) && output->rank() == 3 && is_wide;
  });
  return found == model.graph().outputs().end() ? nullptr : *found;
}

Tensor LastAlong(const Tensor& tensor, size_t axis, double added = 0) {
  std::vector<int64_t> dims = tensor.dims();
  const int64_t inner = std::accumulate(dims.begin() + axis + 1, dims.end(), int64_t{1}, std::multiplies());
  const int64_t stride = inner * std::exchange(dims[axis], 1);
  const std::vector<double> all = *tensor.ToDoubles();
  std::vector<double> last;
  for (int64_t end = stride; end <= tensor.size(); end += stride) {
    for (int64_t i = end - inner; i < end; ++i) last.push_back(all[i] + added);
  }
  return FromDoubles(tensor.type(), std::move(dims), last);
}

Tensor OfLastQuery(const Tensor& mask) {
  return mask.dims().size() > 2 ? LastAlong(mask, mask.dims().size() - 2) : mask;
}

Tensor WithOneMoreKey(const Tensor& mask, Role role) {
  std::vector<int64_t> dims = mask.dims();
  const int64_t keys = dims.back()++;
  std::vector<double> longer;
  const std::vector<double> flags = *mask.ToDoubles();
  for (auto row = flags.begin(); row != flags.end(); row += keys) {
    longer.insert(longer.end(), row, row + keys);
    longer.push_back(role == Role::kMask ? 1 : 0);
  }
  return FromDoubles(mask.type(), std::move(dims), longer);
}

Tensor Mapped(const Tensor& tensor, const std::function<double(double)>& change) {
  std::vector<double> values = *tensor.ToDoubles();
  std::ranges::transform(values, values.begin(), change);
  return FromDoubles(tensor.type(), tensor.dims(), values);
}

}  // namespace

std::optional<Decoder> Decoder::Of(const Model& model) {
  Decoder decoder;
  decoder.inputs_ = FindRoles(model);
  std::erase_if(decoder.inputs_, [](const Input& input) { return !IsNumeric(input.value->element_type()); });
  const Input* tokens = FindTokens(decoder.inputs_);
  if (tokens == nullptr) return std::nullopt;
  decoder.tokens_ = *tokens;
  decoder.logits_ = FindLogits(model, *tokens);
  std::map<std::vector<std::string>, const Value*> outputs;
  for (const Value* output : model.graph().outputs()) outputs.try_emplace(Stem(*output), output);
  for (const Input& input : decoder.inputs_) {
    const Value& value = *input.value;
    const auto output = outputs.find(Stem(value));
    if (output == outputs.end() || &input == tokens || value.rank() < 3) continue;
    const int axis = PositionAxis(value);
    if (axis < 0) continue;
    decoder.caches_.push_back(
        {&value, output->second->name(), axis, !IsLengthOfEncoder((*value.shape())[axis], decoder.inputs_)});
  }
  return decoder.caches_.empty() ? std::nullopt : std::optional(std::move(decoder));
}

void Decoder::AskForPrompt(Constraints& constraints) const {
  for (const Cache& cache : caches_) {
    if (!cache.grows || constraints.dims.contains((*cache.input->shape())[cache.axis].ToString())) continue;
    std::vector<int64_t>& shape =
        constraints.shapes.try_emplace(cache.input->name(), cache.input->rank(), -1).first->second;
    if (cache.axis < shape.size() && shape[cache.axis] < 0) shape[cache.axis] = 0;
  }
}

bool Decoder::IsPrompt(const Shapes& shapes) const {
  const auto size_of = [&](const Value* input, int axis) -> std::optional<int64_t> {
    const auto shape = shapes.find(input->name());
    if (shape == shapes.end() || axis >= shape->second.size()) return std::nullopt;
    return shape->second[axis];
  };
  const std::optional<int64_t> length = size_of(tokens_.value, 1);
  const auto is_empty = [&](const Cache& cache) {
    return !cache.grows || size_of(cache.input, cache.axis).value_or(0) == 0;
  };
  const auto covers_more = [&](const Input& input) {
    return IsMask(input) && length && size_of(input.value, input.value->rank() - 1) > length;
  };
  // One whose tokens have a fixed length is the half of a pair that only continues.
  return ConstantDim(tokens_.value, 1) < 0 && length != 0 && std::ranges::all_of(caches_, is_empty) &&
         std::ranges::none_of(inputs_, covers_more);
}

bool Decoder::IsPadded(const Feed& feed) const {
  return std::ranges::any_of(inputs_, [&](const Input& input) {
    const Tensor& mask = feed.at(input.value->name());
    if (!IsMask(input) || mask.size() == 0) return false;
    // Padding on the left leaves the last token real, and so is none here.
    const auto is_hidden = [&](double flag) { return (flag == 0) == (input.role == Role::kMask); };
    return std::ranges::any_of(*LastAlong(OfLastQuery(mask), mask.dims().size() - 1).ToDoubles(), is_hidden);
  });
}

Tensor Decoder::NextTokens(const Tensor& tokens, const Outputs& outputs) const {
  const auto logits = logits_ != nullptr ? outputs.find(logits_->name()) : outputs.end();
  if (logits == outputs.end() || logits->second.front().dims().size() != 3) return LastAlong(tokens, 1);
  const Tensor last = LastAlong(logits->second.front(), 1);
  const std::vector<double> scores = *last.ToDoubles();
  std::vector<double> ids;
  for (auto row = scores.begin(); row != scores.end(); row += last.dims().back())
    ids.push_back(std::max_element(row, row + last.dims().back()) - row);
  return FromDoubles(tokens.type(), {std::ssize(ids), 1}, ids);
}

std::optional<Feed> Decoder::Next(Feed feed, const Outputs& outputs) const {
  const auto is_void = [](const auto& output) { return output.second.size() != 1; };
  const std::vector<int64_t> token_dims = feed.at(tokens_.value->name()).dims();
  if (std::ranges::any_of(outputs, is_void) || std::ranges::count(token_dims, 0) > 0) return std::nullopt;
  for (const Input& input : inputs_) {
    Tensor& tensor = feed.at(input.value->name());
    if (tensor.size() == 0 || IsOfEncoder(input)) continue;
    if (input.value == tokens_.value) {
      tensor = NextTokens(tensor, outputs);
    } else if (IsMask(input)) {
      tensor = WithOneMoreKey(OfLastQuery(tensor), input.role);
    } else if (input.role == Role::kPosition) {
      tensor = LastAlong(tensor, tensor.dims().size() - 1, /*added=*/1);
    } else if (input.role == Role::kLength) {
      tensor = Mapped(tensor, [](double length) { return length + 1; });
    } else if (input.role == Role::kHasCache) {
      tensor = Mapped(tensor, [](double) { return 1; });
    } else if (input.role == Role::kIndex && tensor.dims() == token_dims) {
      tensor = LastAlong(tensor, 1);
    }
  }
  for (const Cache& cache : caches_) {
    const auto made = outputs.find(cache.output);
    if (made == outputs.end()) return std::nullopt;
    // An encoder's keys are made in the first run, and come out empty after that.
    if (made->second.front().size() > 0) feed.at(cache.input->name()) = made->second.front();
  }
  return feed;
}

bool GeneratesTokens(const Model& model) {
  const std::vector<Input> inputs = FindRoles(model);
  const Input* tokens = FindTokens(inputs);
  return tokens != nullptr && (FindLogits(model, *tokens) != nullptr || Decoder::Of(model));
}

}  // namespace onnx_fuse::inputs
