#include "src/inputs/cases.h"

#include <algorithm>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "src/inputs/containers.h"
#include "src/inputs/decoder.h"
#include "src/inputs/files.h"
#include "src/inputs/sizes.h"
#include "src/inputs/values.h"

namespace onnx_fuse::inputs {
namespace {

constexpr Wish kCheckWishes[] = {{{2, 19, true}, 64}, {{1, 70, true}, 96}, {{3, 33, true}, 32}};
constexpr Wish kBenchWish = {{1, 128}, 256};
constexpr Wish kImageBenchWish = {{1, 224}, 256};
constexpr Sizes kManyShortItems = {24, 9};
constexpr int kCheckSteps = 3;

// ONNX Runtime's own kernels for this op disagree at padded positions, and may leave NaN there.
bool HasUndefinedPadding(const Model& model) {
  bool found = false;
  model.ForEachNode([&](const Node& node) { found |= node.Is("GroupQueryAttention", kMicrosoftDomain); });
  return found;
}

class Finder {
 public:
  Finder(const Model& model, const TestInputs& given, const Shapes& pinned, const Probe& probe)
      : model_(model),
        given_(given),
        pinned_(pinned),
        probe_(probe),
        inputs_(FindRoles(model)),
        guide_(model, inputs_),
        decoder_(Decoder::Of(model)) {}

  const std::vector<Input>& inputs() const { return inputs_; }
  const SizeGuide& guide() const { return guide_; }

  bool is_decoder() const { return decoder_.has_value(); }

  // Returns the case, and its twin with tame values if it gave outputs that are not finite.
  absl::StatusOr<std::vector<Case>> Find(ValueStyle style, const Wish& wish, const InputFile& file = {}) {
    std::vector<Sizes> ladder = guide_.Ladder(wish);
    if (style.is_prompt && decoder_) {
      Attempt attempt{style, file};
      ABSL_RETURN_IF_ERROR(Climb(ladder, attempt));
      if (attempt.done) return std::move(attempt.cases);
    }
    style.is_prompt = false;
    if (swept_)
      ladder.insert(ladder.begin() + 1,
                    {{wish.sizes.batch, swept_->length, false, swept_->other_reading}, *swept_});
    Attempt attempt{std::move(style), file};
    ABSL_RETURN_IF_ERROR(Climb(ladder, attempt));
    if (!attempt.done && !tried_sweep_) {
      tried_sweep_ = true;
      ABSL_RETURN_IF_ERROR(Climb(guide_.Sweep(), attempt, /*give_up_early=*/true));
      if (attempt.done) swept_ = attempt.sizes;
    }
    if (!attempt.cases.empty()) return std::move(attempt.cases);
    return InFile(file,
                  absl::StrCat(file.path.empty() ? "found no inputs that the model accepts; give some with "
                                                   "--inputs or --test-shape. The first try was "
                                                 : "the model does not run on ",
                               attempt.first_failure));
  }

  // Adds a case at the first of these sizes that the model takes, if it gives finite outputs there.
  // Returns its length, or 0.
  int64_t AddIfTaken(ValueStyle style, const std::vector<Sizes>& ladder, std::vector<Case>& cases) {
    const InputFile no_file;
    Attempt attempt{std::move(style), no_file};
    if (!Climb(ladder, attempt).ok() || attempt.cases.size() != 1) return 0;
    cases.push_back(std::move(attempt.cases.front()));
    return attempt.sizes.length;
  }

  // Continues the first prompt that has no padding, for as long as the model agrees.
  void AddSteps(int count, std::vector<Case>& cases) const {
    if (!decoder_) return;
    const auto prompt = std::ranges::find_if(cases, [&](const Case& one) {
      return decoder_->IsPrompt(ShapesOf(one.feed)) && !decoder_->IsPadded(one.feed);
    });
    if (prompt == cases.end()) return;
    const size_t first = prompt - cases.begin();
    for (size_t last = first, step = 1; step <= count; ++step, last = cases.size() - 1) {
      const std::optional<Feed> feed = decoder_->Next(cases[last].feed, cases[last].outputs);
      if (!feed) return;
      absl::StatusOr<Outcome> outcome = probe_(*feed);
      if (!outcome.ok() || !outcome->finite) return;
      const std::string origin = count > 1 ? absl::StrCat(" (the cache of case ", last + 1, ")") : "";
      cases.push_back(
          {DescribeShapes(model_, *feed) + origin, *feed, std::move(outcome->outputs), /*is_step=*/true});
    }
  }

  bool Varies(Sizes a, Sizes b) const {
    const Constraints constraints = ConstraintsFor(0, {});
    return ChooseShapes(model_, constraints, a) != ChooseShapes(model_, constraints, b);
  }

 private:
  struct Attempt {
    ValueStyle style;
    const InputFile& file;
    std::set<Shapes> tried;
    std::string first_failure;
    std::string last_cause;
    std::vector<Case> cases;  // Until it is done, these are the first that gave only empty outputs.
    Sizes sizes;
    bool done = false;
  };

  absl::Status Climb(const std::vector<Sizes>& ladder, Attempt& attempt, bool give_up_early = false) {
    // A failure whose words stay the same owes nothing to the size.
    constexpr int kMostRepeats = 24;
    Constraints constraints = ConstraintsFor(attempt.style.round, attempt.file.feed);
    if (absl::Status valid = Validate(constraints, model_); !valid.ok())
      return InFile(attempt.file, valid.message());
    if (attempt.style.is_prompt) decoder_->AskForPrompt(constraints);
    int repeats = 0;
    for (const Sizes& sizes : ladder) {
      const Shapes shapes = ChooseShapes(model_, constraints, sizes);
      if (!attempt.tried.insert(shapes).second || (attempt.style.is_prompt && !decoder_->IsPrompt(shapes)))
        continue;
      if (!attempt.first_failure.empty() && refused_.contains(shapes)) continue;
      const std::string cause = attempt.last_cause;
      ABSL_RETURN_IF_ERROR(Try(shapes, attempt));
      attempt.sizes = sizes;
      repeats = attempt.last_cause == cause ? repeats + 1 : 0;
      if (attempt.done || (give_up_early && repeats == kMostRepeats)) break;
      refused_.insert(shapes);
    }
    return absl::OkStatus();
  }

  absl::Status Try(const Shapes& shapes, Attempt& attempt) {
    std::vector<Case> cases;
    bool empty = true;
    ValueStyle style = attempt.style;
    style.for_file = !attempt.file.path.empty();
    // Padding within a cache is something else than padding after a prompt.
    style.unpadded |= style.for_file || (decoder_ && !style.is_prompt) || HasUndefinedPadding(model_);
    for (const bool tame : {false, true}) {
      style.tame = tame;
      ABSL_ASSIGN_OR_RETURN(Feed feed, Generate(inputs_, shapes, style, attempt.file.feed));
      const absl::StatusOr<Outcome> outcome = probe_(feed);
      if (outcome.ok()) {
        cases.emplace_back(Describe(feed, attempt.file, style), feed, outcome->outputs);
        empty &= outcome->empty;
      } else {
        attempt.last_cause = outcome.status().message();
        if (attempt.first_failure.empty())
          attempt.first_failure = absl::StrCat(DescribeShapes(model_, feed), ": ", attempt.last_cause);
      }
      if ((outcome.ok() && outcome->finite) || feed.size() == attempt.file.feed.size()) break;
    }
    // A signal that is too short may leave no frames. Other models may simply have found nothing.
    attempt.done = !cases.empty() && !(empty && guide_.takes_signals());
    if (attempt.done || attempt.cases.empty()) attempt.cases = std::move(cases);
    return absl::OkStatus();
  }

  static absl::Status InFile(const InputFile& file, std::string_view message) {
    return absl::InvalidArgumentError(
        absl::StrCat(file.path.string(), file.path.empty() ? "" : ": ", message));
  }

  Constraints ConstraintsFor(int round, const Feed& feed) const {
    Constraints constraints{pinned_, given_.dims};
    for (const auto& [name, shapes] : given_.shapes) {
      if (!shapes.empty()) constraints.shapes[name] = shapes[round % shapes.size()];
    }
    for (const auto& [name, tensor] : feed) {
      if (FindPart(model_, name).input->name() == name) constraints.shapes[name] = tensor.dims();
    }
    return constraints;
  }

  std::string Describe(const Feed& feed, const InputFile& file, const ValueStyle& style) const {
    std::string text = DescribeShapes(model_, feed);
    if (!file.path.empty()) absl::StrAppend(&text, " from ", file.path.string());
    if (!file.path.empty() && feed.size() > file.feed.size()) {
      absl::StrAppend(&text, ", with ", feed.size() - file.feed.size(), " generated");
    }
    if (!style.rows.empty()) text += " (the table rows in which the models differ)";
    return style.tame ? text + " (small positive values)" : text;
  }

  const Model& model_;
  const TestInputs& given_;
  const Shapes& pinned_;
  const Probe& probe_;
  std::vector<Input> inputs_;
  SizeGuide guide_;
  std::optional<Decoder> decoder_;
  std::set<Shapes> refused_;
  bool tried_sweep_ = false;
  std::optional<Sizes> swept_;  // What the sweep found.
};

// Cases that aim at one kind of fault each. Not every model takes them.
void AddAimedCases(Finder& finder, const Model& model, const Model* rival, ValueStyle style,
                   std::vector<Case>& cases) {
  const SizeGuide& guide = finder.guide();
  // Sizes of 1 broadcast.
  if (finder.Varies({1, 1}, {2, 2})) finder.AddIfTaken(style, {{1, 1}}, cases);

  // A few values are too few to tell a small fault from rounding.
  ++style.round;
  if (guide.gives_few_values() && !guide.takes_images() && finder.Varies({1, 1}, {2, 1}))
    finder.AddIfTaken(style, {kManyShortItems}, cases);

  const bool takes_positions = std::ranges::count(finder.inputs(), Role::kPosition, &Input::role) > 0;
  // Such a run may take minutes, which only a changed table is worth.
  const bool is_wasted =
      guide.has_unbounded_work() && (rival == nullptr || HaveSamePositionTables(model, *rival));
  if (guide.longest_table() > 0 && !is_wasted && (takes_positions || finder.Varies({1, 1}, {1, 2}))) {
    const int64_t length = finder.AddIfTaken({.seed = style.seed, .unpadded = true, .reach_far = true},
                                             guide.ToTableEnds(), cases);
    if (length > 0 && length < guide.longest_table() / 2 - 1 && !takes_positions)
      absl::StrAppend(&cases.back().description, " (short of a table of ", guide.longest_table(), " rows)");
  }

  if (rival != nullptr) style.rows = DifferingRows(finder.inputs(), FindRoles(*rival));
  if (!style.rows.empty()) finder.AddIfTaken(style, guide.Ladder({{8, 16}, 32}), cases);
}

}  // namespace

absl::StatusOr<std::vector<Case>> FindCheckCases(const Model& model, const TestInputs& given,
                                                 const Shapes& pinned, const Probe& probe,
                                                 const Model* rival) {
  ABSL_ASSIGN_OR_RETURN(std::vector<InputFile> files, ReadInputFiles(given.files, model));
  Finder finder(model, given, pinned, probe);
  const bool generated = files.empty();
  if (generated) {
    files.resize(finder.inputs().empty() ? 1 : std::size(kCheckWishes));
    for (const auto& [name, shapes] : given.shapes) files.resize(std::max(files.size(), shapes.size()));
  }

  std::vector<Case> cases;
  int round = 0;
  for (; round < files.size(); ++round) {
    // A decoder gets a padded prompt, a whole one, and then tokens after a generated cache.
    const ValueStyle style = {.seed = given.seed,
                              .round = round,
                              .unpadded = finder.is_decoder() && round > 0,
                              .is_prompt = !generated || round < 2};
    absl::StatusOr<std::vector<Case>> found =
        finder.Find(style, kCheckWishes[round % std::size(kCheckWishes)], files[round]);
    // Later generated rounds only add to the first, unless the user chose their shapes.
    if (!found.ok() && (round == 0 || !generated || !given.shapes.empty())) return found.status();
    if (found.ok()) cases.insert(cases.end(), found->begin(), found->end());
  }
  if (generated) AddAimedCases(finder, model, rival, {given.seed, round}, cases);
  finder.AddSteps(kCheckSteps, cases);
  return cases;
}

absl::StatusOr<std::vector<Case>> FindBenchCases(const Model& model, const TestInputs& given,
                                                 const Shapes& pinned, const Probe& probe) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<InputFile> files, ReadInputFiles(given.files, model));
  Finder finder(model, given, pinned, probe);
  const Wish& wish = finder.guide().takes_images() ? kImageBenchWish : kBenchWish;
  ABSL_ASSIGN_OR_RETURN(std::vector<Case> cases,
                        finder.Find({.seed = given.seed, .unpadded = true, .is_prompt = true}, wish,
                                    files.empty() ? InputFile() : files.front()));
  cases.erase(cases.begin(), cases.end() - 1);
  finder.AddSteps(1, cases);
  return cases;
}

}  // namespace onnx_fuse::inputs
