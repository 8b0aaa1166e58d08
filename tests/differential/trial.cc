#include "tests/differential/trial.h"

#include <fmt/ranges.h>

#include <cstdlib>

#include "onnx_fuse/fuse.h"
#include "onnx_fuse/ops_library.h"
#include "src/ir/print.h"
#include "src/runner/runtime.h"
#include "tests/differential/encode.h"
#include "tests/differential/exact_products.h"
#include "tests/differential/setting.h"
#include "tests/differential/shapes.h"

namespace onnx_fuse::differential {
namespace {

// What is wrong with the tensor, or nothing.
std::string Fault(const Expected& expected, const runner::Tensor& actual) {
  if (actual.type != static_cast<int>(expected.type) || actual.shape != expected.dims)
    return fmt::format("{} has shape {} and type {}, not {}", expected.name, actual.shape, actual.type,
                       expected.dims);
  for (size_t i = 0; i < expected.elements.size(); ++i) {
    const Range& range = expected.elements[i];
    if (range.Contains(ElementOf(actual, i))) continue;
    return fmt::format("element {} of {} {} is {}, outside [{}, {}]{}", i, expected.name, expected.dims,
                       ElementOf(actual, i), range.low, range.high, range.nan ? " and NaN" : "");
  }
  return "";
}

double NarrowShare(const Expected& expected) {
  const auto is_narrow = [](const Range& range) {
    return range.IsPoint() ||
           (range.IsFinite() && range.high - range.low <= 1e-3 * std::max(range.Size(), 0.1));
  };
  if (expected.elements.empty()) return 1;
  return static_cast<double>(std::ranges::count_if(expected.elements, is_narrow)) /
         static_cast<double>(expected.elements.size());
}

class Trial {
 public:
  Trial(std::span<const Graph> graphs, const Setting& setting)
      : graphs_(graphs), setting_(setting), original_(EncodeModel(graphs, setting.opset)) {
    for (const Graph& graph : graphs) {
      for (const Port& input : graph.inputs)
        feeds_.emplace_back(input.value->name, EncodeTensor(*input.value));
      expected_.insert(expected_.end(), graph.outputs.begin(), graph.outputs.end());
    }
    tally_.graphs = std::ssize(graphs);
    failure_ = Check();
  }

  const std::string& failure() const { return failure_; }
  bool rejected() const { return tally_.rejected > 0; }

  std::string Describe() const {
    std::string text = fmt::format("{}\nopset {}, fuse_all {}, {}, {} threads\n", failure_, setting_.opset,
                                   setting_.options.fuse_all, setting_.isa, setting_.threads);
    return fused_.ok() ? text + ToText(*fused_->original) + ToText(*fused_->model) : text;
  }

  void AddTo(Tally& total) const {
    total.graphs += tally_.graphs;
    total.rejected += tally_.rejected;
    total.retreated += tally_.retreated;
    total.fused_nodes += tally_.fused_nodes;
    total.outputs += tally_.outputs;
    total.disputed += tally_.disputed;
    total.narrow += tally_.narrow;
  }

 private:
  // ONNX Runtime's own optimizer stays off: it crashes on some of the originals.
  absl::StatusOr<std::vector<runner::Tensor>> Run(std::string_view model,
                                                  const runner::SessionOptions& options) const {
    absl::StatusOr<runner::Session> session = runner::Session::FromBytes(WithExactProducts(model), options);
    if (!session.ok()) return session.status();
    std::vector<runner::Input> inputs;
    inputs.reserve(feeds_.size());
    for (const auto& [name, tensor] : feeds_) inputs.push_back({name, tensor.View()});
    return session->Run(inputs);
  }

  std::string Check() {
    const auto reference = Run(original_, {});
    if (!reference.ok()) {
      if (tally_.graphs == 1) Note("rejected", reference.status().ToString());
      tally_.rejected = tally_.graphs;
      return "";
    }
    bool sizes_agree = true;
    for (size_t i = 0; i < expected_.size(); ++i) {
      ++tally_.outputs;
      sizes_agree &= (*reference)[i].shape == expected_[i]->dims;
      if (const std::string fault = Fault(*expected_[i], (*reference)[i]); !fault.empty()) {
        Note("disputed", fault);
        ++tally_.disputed;
        expected_[i] = nullptr;
      } else {
        tally_.narrow += NarrowShare(*expected_[i]);
      }
    }
    Options options = setting_.options;
    options.log = [this](std::string_view text) {
      Note("retreated", text);
      ++tally_.retreated;
    };
    fused_ = FuseBytes(original_, options);
    if (!fused_.ok()) return "optimizing: " + fused_.status().ToString();
    // The drafted sizes are the executed ones wherever the outputs agree.
    for (const Model* model : {fused_->original.get(), fused_->model.get()}) {
      if (std::string fault = sizes_agree ? WrongInference(graphs_, *model) : ""; !fault.empty())
        return fault;
    }
    for (const onnx_fuse::Node* node : fused_->model->graph().nodes())
      tally_.fused_nodes += node->domain() == kFusedDomain ? 1 : 0;
    const std::string bytes = *Serialize(*fused_->model);
    setenv("ONNX_FUSE_ISA", setting_.isa, 1);
    std::string fault = Compare("without the library: ", bytes, {});
    if (!fault.empty() || setting_.options.target == Target::kStandard) return fault;
    return Compare("with the library: ", bytes,
                   {.threads = setting_.threads, .ops_library = OpsLibrary().value()});
  }

  std::string Compare(const std::string& way, std::string_view model,
                      const runner::SessionOptions& options) const {
    const auto outputs = Run(model, options);
    if (!outputs.ok()) return way + outputs.status().ToString();
    for (size_t i = 0; i < expected_.size(); ++i) {
      const std::string fault = expected_[i] != nullptr ? Fault(*expected_[i], (*outputs)[i]) : "";
      if (!fault.empty()) return way + fault;
    }
    return "";
  }

  void Note(std::string_view kind, std::string_view text) const {
    if (std::getenv("ONNX_FUSE_VERBOSE") == nullptr) return;
    fmt::println("{}: {} (opset {})", kind, text, setting_.opset);
    if (tally_.graphs == 1 && kind == "disputed")
      fmt::println("{}", ToText(*FuseBytes(original_, {}, {})->model));
  }

  std::span<const Graph> graphs_;
  const Setting& setting_;
  std::string original_;
  std::vector<std::pair<std::string, runner::Tensor>> feeds_;
  std::vector<Value> expected_;  // Null where the original is out of range.
  absl::StatusOr<FuseResult> fused_;
  Tally tally_;
  std::string failure_;
};

// The failure of the shortest start of the graph that fails.
std::string Shrink(uint64_t seed, const Setting& setting) {
  for (int moves = 1; moves <= kAllMoves; ++moves) {
    const Graph graph = setting.Generate(seed, moves);
    const Trial trial({&graph, 1}, setting);
    if (!trial.failure().empty()) return trial.Describe();
  }
  return "it does not fail every time";
}

// Halves the model until each graph that fails or is rejected stands alone.
void Bisect(std::span<const Graph> graphs, uint64_t first, const Setting& setting, Tally& tally) {
  const Trial trial(graphs, setting);
  const bool failed = !trial.failure().empty();
  if (graphs.size() == 1 || (!failed && !trial.rejected())) {
    trial.AddTo(tally);
    if (failed) tally.failures.push_back(fmt::format("seed {}: {}", first, Shrink(first, setting)));
    return;
  }
  const size_t known = tally.failures.size();
  const size_t half = graphs.size() / 2;
  Bisect(graphs.first(half), first, setting, tally);
  Bisect(graphs.subspan(half), first + half, setting, tally);
  if (failed && tally.failures.size() == known)
    tally.failures.push_back(
        fmt::format("seed {} and the next {}: {}", first, graphs.size() - 1, trial.failure()));
}

}  // namespace

void TryGraphs(uint64_t first, uint64_t end, Tally& tally) {
  // Keeps one worker for all trial loads.
  thread_local const runner::Runtime kWarmRuntime = runner::Runtime::Start({.library = "bundled"}).value();
  const Setting setting(first / kGraphsPerModel);
  std::vector<Graph> graphs;
  for (uint64_t seed = first; seed < end; ++seed) graphs.push_back(setting.Generate(seed, kAllMoves));
  Bisect(graphs, first, setting, tally);
}

}  // namespace onnx_fuse::differential
