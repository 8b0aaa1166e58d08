#include "src/check/profile.h"

#include <fstream>

#include "absl/strings/numbers.h"
#include "src/analysis/nodes.h"

namespace onnx_fuse::check {
namespace {

// The trace has one event a line. It is not parsed as JSON, because ONNX Runtime writes node names unescaped.
std::string_view Field(std::string_view line, std::string_view key, char end) {
  const size_t start = line.rfind(key);
  if (start == line.npos) return "";
  line.remove_prefix(start + key.size());
  return line.substr(0, line.find(end));
}

}  // namespace

absl::StatusOr<std::map<std::string, OpTotal>> ReadProfile(const std::filesystem::path& trace,
                                                           const Model& model) {
  std::map<std::string, std::string, std::less<>> labels;
  model.ForEachNode([&](const Node& node) {
    if (!analysis::IsFused(node) || labels.contains(node.op_type())) return;
    if (const auto code = analysis::ProgramOf(node))
      labels[node.op_type()] = "fused: " + program::Kind(*code);
  });

  std::map<std::string, OpTotal> totals;
  int runs = 0;
  int64_t microseconds = 0;
  std::ifstream stream(trace);
  for (std::string line; std::getline(stream, line);) {
    // A run's own event follows those of its nodes.
    runs += line.find(R"("name" :"model_run")") != line.npos;
    const std::string_view duration = Field(line, R"("dur" :)", ',');
    if (!duration.empty() && !absl::SimpleAtoi(duration, &microseconds)) microseconds = 0;
    const std::string_view op = Field(line, R"("op_name" : ")", '"');
    // The nodes within these have events of their own.
    if (runs == 0 || op.empty() || op == "If" || op == "Loop" || op == "Scan") continue;
    const auto label = labels.find(op);
    OpTotal& total = totals[label == labels.end() ? std::string(op) : label->second];
    total.seconds += microseconds * 1e-6;
    ++total.calls;
  }
  if (runs < 2) return absl::InternalError("ONNX Runtime's profile is incomplete");
  for (auto& [op, total] : totals) total = {total.seconds / (runs - 1), total.calls / (runs - 1)};
  return totals;
}

}  // namespace onnx_fuse::check
