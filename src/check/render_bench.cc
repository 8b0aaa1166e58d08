#include <algorithm>
#include <numeric>

#include "fmt/format.h"
#include "src/check/json.h"
#include "src/check/render.h"

namespace onnx_fuse {
namespace {

using document::Seconds;
using document::Table;
using Cells = std::vector<std::string>;

// The columns for the time of something before and after, or in the one model.
class TimeColumns {
 public:
  template <typename Item>
  TimeColumns(const BenchResult& result, const std::vector<Item>& items)
      : is_pair_(!result.candidate.empty()) {
    for (const Item& item : items) total_ += Latest(item);
  }

  double Latest(const auto& item) const { return is_pair_ ? item.candidate_seconds : item.baseline_seconds; }

  Cells Header() const {
    return is_pair_ ? Cells{"Baseline", "Candidate", "Share left"} : Cells{"Time", "Share"};
  }

  Cells Row(const auto& item) const {
    const auto time = [](double seconds) { return seconds > 0 ? Seconds(seconds) : "-"; };
    Cells cells = {time(item.baseline_seconds)};
    if (is_pair_) cells.push_back(time(item.candidate_seconds));
    cells.push_back(Latest(item) > 0 ? fmt::format("{:.1f}%", 100 * Latest(item) / total_) : "-");
    return cells;
  }

 private:
  bool is_pair_;
  double total_ = 0;
};

Cells Joined(Cells cells, const Cells& more) {
  cells.insert(cells.end(), more.begin(), more.end());
  return cells;
}

Table OpTable(const BenchResult& result) {
  const TimeColumns times(result, result.ops);
  Table table{Joined(times.Header(), {"Calls", "Op"}), std::string(times.Header().size() + 1, 'r') + "l"};
  for (const BenchResult::OpTime& op : result.ops) {
    const std::string after = result.candidate.empty() ? "" : fmt::format(" -> {}", op.candidate_calls);
    table.rows.push_back(Joined(times.Row(op), {std::to_string(op.baseline_calls) + after, op.op}));
  }
  return table;
}

Table LayerTable(const BenchResult& result) {
  constexpr size_t kShown = 12;
  const TimeColumns times(result, result.layers);
  std::vector<LayerTime> layers = result.layers;
  std::ranges::stable_sort(layers, std::greater(),
                           [&](const LayerTime& layer) { return times.Latest(layer); });
  layers.resize(std::min(layers.size(), kShown));
  Table table{Joined(times.Header(), {"Kind", "Nodes"}), std::string(times.Header().size(), 'r') + "ll"};
  for (const LayerTime& layer : layers) {
    table.rows.push_back(Joined(times.Row(layer), {layer.kind, OriginalNodesText(layer)}));
  }
  return table;
}

// `label` is empty unless the result is one of a decoder's two.
void Write(const BenchResult& result, std::string_view label, document::Document& page) {
  const auto row = [](const char* role, const std::string& model, const BenchResult::Spread& time) {
    return Cells{role, model, Seconds(time.median), Seconds(time.low), Seconds(time.high)};
  };
  if (result.candidate.empty()) {
    const BenchResult::Spread& time = result.baseline_seconds;
    page.Heading(1, fmt::format("{}A run of {} takes {} ({} to {})", label, result.baseline,
                                Seconds(time.median), Seconds(time.low), Seconds(time.high)));
  } else {
    const BenchResult::Spread& speedup = result.speedup;
    page.Heading(1, fmt::format("{}Speedup {:.2f}x ({:.2f} to {:.2f}){}", label, speedup.median, speedup.low,
                                speedup.high, speedup.low <= 1 && 1 <= speedup.high ? ", within noise" : ""));
    page.Add({{"", "Model", "Median", "10th pct", "90th pct"},
              "llrrr",
              {row("Baseline", result.baseline, result.baseline_seconds),
               row("Candidate", result.candidate, result.candidate_seconds)}});
  }
  page.List(
      {"Inputs: " + result.inputs,
       fmt::format("{} rounds on ONNX Runtime {}, all optimizations on, {}", result.rounds,
                   result.runtime_version,
                   result.threads > 0 ? document::Plural(result.threads, "thread") : "one thread per core")});
  if (!result.ops.empty()) page.Heading(2, "Time by op kind, per profiled run");
  page.Add(OpTable(result));
  if (!result.layers.empty()) page.Heading(2, "The slowest layers");
  page.Add(LayerTable(result));
}

}  // namespace

std::string Render(const BenchResult& result, ResultFormat format) {
  if (format == ResultFormat::kJson) return check::RenderJson(result);
  document::Document page = check::NewDocument(format);
  Write(result, result.next_token ? "Prompt: " : "", page);
  if (result.next_token) Write(*result.next_token, "Next token: ", page);
  return std::move(page).Finish();
}

}  // namespace onnx_fuse
