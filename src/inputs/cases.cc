#include "src/inputs/cases.h"

#include <algorithm>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "src/inputs/files.h"
#include "src/inputs/roles.h"
#include "src/inputs/shapes.h"
#include "src/inputs/values.h"

namespace onnx_fuse::inputs {
namespace {

struct Wish {
  Sizes sizes;
  int64_t round_length;  // For models that downsample, and take only multiples.
};

constexpr Wish kCheckWishes[] = {{{2, 19, true}, 64}, {{1, 70, true}, 96}, {{3, 33, true}, 32}};
constexpr Wish kBenchWish = {{1, 128}, 256};
constexpr Wish kImageBenchWish = {{1, 224}, 256};

// Models often declare a size as dynamic that is in fact one of these.
constexpr int64_t kUsualLengths[] = {224, 256, 384, 512, 3, 1};
constexpr int64_t kUsualAudioLengths[] = {3000, 16000};

int CountDynamicAxes(const Value& input, int first, int end) {
  int count = 0;
  for (int axis = first; axis < end; ++axis) count += !(*input.shape())[axis].is_constant();
  return count;
}

// Whether only the last axis of float inputs varies, so that a great length is affordable.
bool MayBeAudio(const Input& input) {
  const Value& value = *input.value;
  if (value.rank() > 3 || input.role == Role::kIndex) return false;
  return CountDynamicAxes(value, 1, value.rank() - 1) == 0;
}

bool IsImage(const Input& input) {
  return input.role == Role::kData && input.value->rank() == 4 && CountDynamicAxes(*input.value, 1, 4) >= 2;
}

class Finder {
 public:
  Finder(const Model& model, const TestInputs& given, const Shapes& pinned, const Probe& probe)
      : model_(model), given_(given), pinned_(pinned), probe_(probe), inputs_(FindRoles(model)) {}

  const std::vector<Input>& inputs() const { return inputs_; }

  // Returns the case, and its twin with tame values if it gave outputs that are not finite.
  absl::StatusOr<std::vector<Case>> Find(int round, const std::vector<Sizes>& ladder,
                                         const InputFile& file = {}) {
    const Constraints constraints = ConstraintsFor(round, file.feed);
    if (absl::Status valid = Validate(constraints, model_); !valid.ok()) return InFile(file, valid.message());
    std::string first_failure;
    std::set<Shapes> tried;
    for (const Sizes& sizes : ladder) {
      const Shapes shapes = ChooseShapes(model_, constraints, sizes);
      if (!tried.insert(shapes).second || (!first_failure.empty() && refused_.contains(shapes))) continue;
      std::vector<Case> cases;
      for (const bool tame : {false, true}) {
        ABSL_ASSIGN_OR_RETURN(Feed feed, Generate(inputs_, shapes, {given_.seed, round, tame}, file.feed));
        const bool all_given = feed.size() == file.feed.size();
        const absl::StatusOr<bool> finite = probe_(feed);
        if (finite.ok()) cases.emplace_back(Describe(feed, file, tame), feed);
        if (!finite.ok() && first_failure.empty()) {
          first_failure = absl::StrCat(DescribeShapes(model_, feed), ": ", finite.status().message());
        }
        if (finite.value_or(false) || all_given) break;
      }
      if (!cases.empty()) return cases;
      refused_.insert(shapes);
    }
    return InFile(file,
                  absl::StrCat(file.path.empty() ? "found no inputs that the model accepts; give some with "
                                                   "--inputs or --test-shape. The first try was "
                                                 : "the model does not run on ",
                               first_failure));
  }

  // The wish, and then ever safer sizes.
  std::vector<Sizes> Ladder(const Wish& wish) const {
    std::vector<int64_t> lengths = {wish.sizes.length, wish.round_length};
    lengths.insert(lengths.end(), std::begin(kUsualLengths), std::end(kUsualLengths));
    if (std::ranges::all_of(inputs_, MayBeAudio)) {
      lengths.insert(lengths.end() - 2, std::begin(kUsualAudioLengths), std::end(kUsualAudioLengths));
    }
    std::vector<Sizes> ladder = {wish.sizes};
    for (const int64_t length : lengths) {
      for (const int64_t batch : {wish.sizes.batch, int64_t{1}}) ladder.push_back({batch, length});
      if (length == wish.sizes.length) ladder.push_back({length, length});  // For square inputs.
    }
    return ladder;
  }

  bool HasOpenSizes() const {
    const Constraints constraints = ConstraintsFor(0, {});
    return ChooseShapes(model_, constraints, {1, 1}) != ChooseShapes(model_, constraints, {2, 2});
  }

 private:
  static absl::Status InFile(const InputFile& file, std::string_view message) {
    return absl::InvalidArgumentError(
        absl::StrCat(file.path.string(), file.path.empty() ? "" : ": ", message));
  }

  Constraints ConstraintsFor(int round, const Feed& feed) const {
    Constraints constraints{pinned_, given_.dims};
    for (const auto& [name, shapes] : given_.shapes) {
      if (!shapes.empty()) constraints.shapes[name] = shapes[round % shapes.size()];
    }
    for (const auto& [name, tensor] : feed) constraints.shapes[name] = tensor.dims();
    return constraints;
  }

  std::string Describe(const Feed& feed, const InputFile& file, bool tame) const {
    std::string text = DescribeShapes(model_, feed);
    if (!file.path.empty()) absl::StrAppend(&text, " from ", file.path.string());
    if (!file.path.empty() && feed.size() > file.feed.size()) {
      absl::StrAppend(&text, ", with ", feed.size() - file.feed.size(), " generated");
    }
    return tame ? text + " (small positive values)" : text;
  }

  const Model& model_;
  const TestInputs& given_;
  const Shapes& pinned_;
  const Probe& probe_;
  std::vector<Input> inputs_;
  std::set<Shapes> refused_;
};

}  // namespace

absl::StatusOr<std::vector<Case>> FindCheckCases(const Model& model, const TestInputs& given,
                                                 const Shapes& pinned, const Probe& probe) {
  ABSL_ASSIGN_OR_RETURN(std::vector<InputFile> files, ReadInputFiles(given.files, model));
  Finder finder(model, given, pinned, probe);
  const bool generated = files.empty();
  if (generated) {
    files.resize(finder.inputs().empty() ? 1 : std::size(kCheckWishes));
    for (const auto& [name, shapes] : given.shapes) files.resize(std::max(files.size(), shapes.size()));
  }

  std::vector<Case> cases;
  for (int round = 0; round < files.size(); ++round) {
    const Wish& wish = kCheckWishes[round % std::size(kCheckWishes)];
    absl::StatusOr<std::vector<Case>> found = finder.Find(round, finder.Ladder(wish), files[round]);
    // Later generated rounds only add to the first, unless the user chose their shapes.
    if (!found.ok() && (round == 0 || !generated || !given.shapes.empty())) return found.status();
    if (found.ok()) cases.insert(cases.end(), found->begin(), found->end());
  }
  if (generated && finder.HasOpenSizes()) {
    // Sizes of 1 broadcast, which shows other faults. Not every model takes them.
    const absl::StatusOr<std::vector<Case>> ones = finder.Find(files.size(), {Sizes{1, 1}});
    if (ones.ok() && ones->size() == 1) cases.push_back(ones->front());
  }
  return cases;
}

absl::StatusOr<Case> FindBenchCase(const Model& model, const TestInputs& given, const Shapes& pinned,
                                   const Probe& probe) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<InputFile> files, ReadInputFiles(given.files, model));
  Finder finder(model, given, pinned, probe);
  const Wish& wish = std::ranges::any_of(finder.inputs(), IsImage) ? kImageBenchWish : kBenchWish;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Case> cases,
                        finder.Find(0, finder.Ladder(wish), files.empty() ? InputFile() : files.front()));
  return cases.back();
}

}  // namespace onnx_fuse::inputs
