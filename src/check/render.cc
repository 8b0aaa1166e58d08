#include <algorithm>

#include "absl/strings/ascii.h"
#include "fmt/format.h"
#include "src/check/json.h"
#include "src/document/document.h"
#include "src/document/escape.h"

namespace onnx_fuse {
namespace {

using document::Document;
using document::EscapeXml;
using document::Seconds;
using document::Table;

Document NewDocument(ResultFormat format) {
  return Document(format == ResultFormat::kMarkdown ? Document::Syntax::kMarkdown : Document::Syntax::kText);
}

std::string Title(const CheckResult::Output& output) {
  return output.mode == "standard" ? output.name : fmt::format("{} ({})", output.name, output.mode);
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

Table OutputTable(const CheckResult& result) {
  const bool compared = !result.original.empty();
  Table table{{"Output", "Result", "Max abs error", "Max rel error", "Cosine", "Precision", "atol", "rtol"},
              "llrrrlrr"};
  for (const CheckResult::Output& output : result.outputs) {
    table.rows.push_back({Title(output),
                          (output.passed ? output.status : absl::AsciiStrToUpper(output.status)) +
                              (output.random ? ", random" : ""),
                          fmt::format("{:.2e}", output.max_absolute_error),
                          fmt::format("{:.2e}", output.max_relative_error),
                          fmt::format("{:.7f}", output.cosine_similarity), output.precision,
                          fmt::format("{:.1e}", output.atol), fmt::format("{:.1e}", output.rtol)});
    if (!compared) table.rows.back().resize(2);
  }
  if (!compared) {
    table.header.resize(2);
    table.alignment.resize(2);
  }
  return table;
}

std::string RenderProse(const CheckResult& result, ResultFormat format) {
  Document page = NewDocument(format);
  page.Heading(1, fmt::format("Check {}: {}{}", result.passed() ? "passed" : "FAILED", result.candidate,
                              result.original.empty() ? "" : " against " + result.original));
  Table steps{{"Step", "Result", "Detail"}, "lll"};
  for (const CheckResult::Step& step : result.steps) {
    steps.rows.push_back({step.name, step.passed ? "ok" : "FAILED", step.detail});
  }
  page.Add(steps);
  page.Add(OutputTable(result));

  std::vector<std::string> remarks;
  for (const CheckResult::Output& output : result.outputs) {
    if (!output.detail.empty()) remarks.push_back(fmt::format("{}: {}", Title(output), output.detail));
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
    add("output " + Title(output), output.passed,
        output.detail.empty() ? message : message + "; " + output.detail);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"onnx-fuse check\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"0\">\n{}"
      "  </testsuite>\n</testsuites>\n",
      result.steps.size() + result.outputs.size(), failures, cases);
}

Table OpTable(const BenchResult& result) {
  double total = 0;
  for (const BenchResult::OpTime& op : result.ops) total += op.candidate_seconds;
  Table table{{"Op", "Baseline", "Calls", "Candidate", "Calls", "Share left"}, "lrrrrr"};
  for (const BenchResult::OpTime& op : result.ops) {
    const auto shown = [](int64_t calls, const std::string& text) { return calls > 0 ? text : "-"; };
    table.rows.push_back(
        {op.op, shown(op.baseline_calls, Seconds(op.baseline_seconds)), std::to_string(op.baseline_calls),
         shown(op.candidate_calls, Seconds(op.candidate_seconds)), std::to_string(op.candidate_calls),
         shown(op.candidate_calls,
               fmt::format("{:.1f}%", total > 0 ? 100 * op.candidate_seconds / total : 0))});
  }
  return table;
}

}  // namespace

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

std::string Render(const BenchResult& result, ResultFormat format) {
  if (format == ResultFormat::kJson) return check::RenderJson(result);
  Document page = NewDocument(format);
  const BenchResult::Spread& speedup = result.speedup;
  page.Heading(1, fmt::format("Speedup {:.2f}x ({:.2f} to {:.2f}){}", speedup.median, speedup.low,
                              speedup.high, speedup.low <= 1 && 1 <= speedup.high ? ", within noise" : ""));
  const auto row = [](const char* role, const std::string& model, const BenchResult::Spread& time) {
    return std::vector<std::string>{role, model, Seconds(time.median), Seconds(time.low), Seconds(time.high)};
  };
  page.Add({{"", "Model", "Median", "10th pct", "90th pct"},
            "llrrr",
            {row("Baseline", result.baseline, result.baseline_seconds),
             row("Candidate", result.candidate, result.candidate_seconds)}});
  page.List(
      {"Inputs: " + result.inputs,
       fmt::format("{} alternating rounds on ONNX Runtime {}, all optimizations on, {}", result.rounds,
                   result.runtime_version,
                   result.threads > 0 ? document::Plural(result.threads, "thread") : "one thread per core")});
  if (!result.ops.empty()) page.Heading(2, "Time by op kind, per profiled run");
  page.Add(OpTable(result));
  return std::move(page).Finish();
}

}  // namespace onnx_fuse
