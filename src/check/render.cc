#include "src/check/render.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "fmt/format.h"
#include "src/check/accuracy.h"
#include "src/check/json.h"
#include "src/document/escape.h"

namespace onnx_fuse {
namespace {

using check::MetricText;
using document::Document;
using document::EscapeXml;
using document::Table;
using Output = CheckResult::Output;
using Score = CheckResult::Score;

std::string Title(std::string_view name, std::string_view mode) {
  return mode == "standard" ? std::string(name) : fmt::format("{} ({})", name, mode);
}

// "present.*.key" for "present.12.key"
std::string WithoutNumbers(std::string_view name) {
  std::string pattern;
  for (size_t i = 0; i < name.size(); ++i) {
    if (!absl::ascii_isdigit(name[i])) pattern += name[i];
    if (absl::ascii_isdigit(name[i]) && (i == 0 || !absl::ascii_isdigit(name[i - 1]))) pattern += '*';
  }
  return pattern;
}

template <typename Item>
struct Group {
  std::string title;
  const Item* worst;
};

// Merges three or more items whose names differ only in numbers, and that are of one kind.
template <typename Item, typename Kind, typename Badness>
std::vector<Group<Item>> Grouped(const std::vector<Item>& items, std::string Item::* name, Kind kind,
                                 Badness badness) {
  constexpr size_t kFewest = 3;
  const auto key = [&](const Item& item) {
    return std::tuple(WithoutNumbers(item.*name), item.mode, kind(item));
  };
  std::map<decltype(key(items[0])), std::vector<const Item*>> alike;
  for (const Item& item : items) alike[key(item)].push_back(&item);
  std::vector<Group<Item>> groups;
  for (const Item& item : items) {
    const std::vector<const Item*>& members = alike[key(item)];
    if (members.size() < kFewest) {
      groups.push_back({Title(item.*name, item.mode), &item});
    } else if (members.front() == &item) {
      groups.push_back({Title(fmt::format("{} x {}", WithoutNumbers(item.*name), members.size()), item.mode),
                        std::ranges::max(members, {}, [&](const Item* one) { return badness(*one); })});
    }
  }
  return groups;
}

std::vector<Group<Output>> GroupedOutputs(const CheckResult& result) {
  return Grouped(
      result.outputs, &Output::name,
      [](const Output& output) { return std::tuple(output.status, output.random, output.precision); },
      [](const Output& output) {
        const auto share = [](double error, double limit) { return error == 0 ? 0 : error / limit; };
        return std::max(share(output.rms_error, output.rms_limit),
                        share(output.peak_error, output.peak_limit));
      });
}

bool IsGated(const CheckResult& result, const Output& output) {
  return std::ranges::any_of(result.gates, [&](const Score& score) {
    return score.output == output.name && score.mode == output.mode;
  });
}

std::vector<std::string> Findings(const CheckResult& result) {
  std::vector<std::string> lines;
  if (const auto& found = result.divergence) {
    lines.push_back(
        fmt::format("The models first diverge at node {} ({}){}, in tensor {}: {}", found->node, found->op,
                    found->node == found->original_node ? "" : ", originally " + found->original_node,
                    found->tensor, found->detail));
  }
  if (!result.failing_input.empty()) lines.push_back("The failing input is in " + result.failing_input);
  lines.insert(lines.end(), result.notes.begin(), result.notes.end());
  return lines;
}

// No name comes first in a row, where a CI runner could take it for a command.
Table OutputTable(const CheckResult& result) {
  const bool compared = !result.original.empty();
  Table table{{"Result", "Output"}, "ll"};
  if (compared) {
    table = {{"Result", "Output", "RMS error", "Limit", "Peak error", "Limit", "Max abs error", "Precision"},
             "llrrrrrl"};
  }
  for (const auto& [title, output] : GroupedOutputs(result)) {
    if (IsGated(result, *output)) continue;
    const auto figure = [](double value, bool applies = true) {
      return applies ? fmt::format("{:.1e}", value) : "-";
    };
    const bool has_rms = output->rms_error > 0 || output->rms_limit > 0;
    table.rows.push_back({(output->passed ? output->status : absl::AsciiStrToUpper(output->status)) +
                              (output->random ? ", random" : ""),
                          title, figure(output->rms_error, has_rms), figure(output->rms_limit, has_rms),
                          figure(output->peak_error), figure(output->peak_limit),
                          figure(output->max_absolute_error), output->precision});
    table.rows.back().resize(table.header.size());
  }
  return table;
}

Table GateTable(const CheckResult& result) {
  Table table{{"Result", "Output", "Gate", "Limit", "Mean", "Worst", "Rows"}, "lllrrrr"};
  const auto groups = Grouped(
      result.gates, &Score::output,
      [](const Score& score) { return std::tuple(score.metric, score.limit, score.passed); },
      [](const Score& score) { return check::LossOf(score.metric, score.mean); });
  for (const auto& [title, score] : groups) {
    table.rows.push_back({score->passed ? "ok" : "MISSED", title, std::string(GateName(score->metric)),
                          MetricText(score->metric, score->limit), MetricText(score->metric, score->mean),
                          MetricText(score->metric, score->worst), document::Count(score->rows)});
  }
  return table;
}

std::string RenderProse(const CheckResult& result, ResultFormat format) {
  Document page = check::NewDocument(format);
  page.Heading(1, fmt::format("Check {}: {}{}", result.passed() ? "passed" : "FAILED", result.candidate,
                              result.original.empty() ? "" : " against " + result.original));
  Table steps{{"Step", "Result", "Detail"}, "lll"};
  for (const CheckResult::Step& step : result.steps) {
    steps.rows.push_back({step.name, step.passed ? "ok" : "FAILED", step.detail});
  }
  page.Add(steps);
  page.Add(OutputTable(result));
  page.Add(GateTable(result));

  std::vector<std::string> remarks;
  for (const auto& [title, output] : GroupedOutputs(result)) {
    if (!output->detail.empty() && !IsGated(result, *output))
      remarks.push_back(fmt::format("{}: {}", Title(output->name, output->mode), output->detail));
  }
  if (!result.original.empty() && std::ranges::any_of(result.outputs, &CheckResult::Output::random)) {
    remarks.emplace_back(
        "Outputs marked random are so by design. They were compared with both models' seeds pinned.");
  }
  std::ranges::move(Findings(result), std::back_inserter(remarks));
  page.List(remarks);

  Table cases{{"Case", fmt::format("Inputs (seed {}, ONNX Runtime {})", result.seed, result.runtime_version)},
              "rl"};
  for (const std::string& text : result.cases)
    cases.rows.push_back({std::to_string(cases.rows.size() + 1), text});
  page.Add(cases, "Cases");
  return std::move(page).Finish();
}

std::string RenderJUnit(const CheckResult& result) {
  std::string findings;
  for (const std::string& line : Findings(result)) findings += EscapeXml(line) + "\n";
  std::string cases;
  int failures = 0;
  const auto add = [&](const std::string& name, bool passed, const std::string& message) {
    failures += !passed;
    cases += fmt::format(
        "    <testcase classname=\"{}\" name=\"{}\">\n      {}\n    </testcase>\n",
        EscapeXml(result.candidate), EscapeXml(name),
        passed ? fmt::format("<system-out>{}</system-out>", EscapeXml(message))
               : fmt::format("<failure message=\"{0}\">{0}\n{1}</failure>", EscapeXml(message), findings));
  };
  for (const CheckResult::Step& step : result.steps) add(step.name, step.passed, step.detail);
  for (const CheckResult::Output& output : result.outputs) {
    std::string message = output.status + (output.random ? ", random by design" : "");
    if (!result.original.empty()) {
      message +=
          fmt::format("; max absolute error {:.2e}, max relative error {:.2e}, cosine similarity {:.7f}",
                      output.max_absolute_error, output.max_relative_error, output.cosine_similarity);
    }
    add("output " + Title(output.name, output.mode), output.passed,
        output.detail.empty() ? message : message + "; " + output.detail);
  }
  for (const Score& score : result.gates) {
    add(fmt::format("{} {}", GateName(score.metric), Title(score.output, score.mode)), score.passed,
        fmt::format("mean {}, worst {} of {}; the limit is {}", MetricText(score.metric, score.mean),
                    MetricText(score.metric, score.worst), document::Plural(score.rows, "row"),
                    MetricText(score.metric, score.limit)));
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"onnx-fuse check\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"0\">\n{}"
      "  </testsuite>\n</testsuites>\n",
      result.steps.size() + result.outputs.size() + result.gates.size(), failures, cases);
}

}  // namespace

Document check::NewDocument(ResultFormat format) {
  return Document(format == ResultFormat::kMarkdown ? Document::Syntax::kMarkdown : Document::Syntax::kText);
}

std::string check::MetricText(Metric metric, double value) {
  if (metric == Metric::kTop1) return fmt::format("{:.2f}%", 100 * value);
  if (metric == Metric::kSnr) return fmt::format("{:.1f} dB", value);
  return metric == Metric::kKl ? fmt::format("{:.2e}", value) : fmt::format("{:.6f}", value);
}

absl::StatusOr<ResultFormat> ResultFormatOf(const std::filesystem::path& file) {
  const std::string extension = absl::AsciiStrToLower(file.extension().string());
  if (extension == ".txt") return ResultFormat::kText;
  if (extension == ".md") return ResultFormat::kMarkdown;
  if (extension == ".json") return ResultFormat::kJson;
  if (extension == ".xml") return ResultFormat::kJUnit;
  return absl::InvalidArgumentError(file.string() + ": a result's name must end in .json, .md, .txt or .xml");
}

std::string Render(const CheckResult& result, ResultFormat format) {
  if (format == ResultFormat::kJson) return check::RenderJson(result);
  return format == ResultFormat::kJUnit ? RenderJUnit(result) : RenderProse(result, format);
}

}  // namespace onnx_fuse
