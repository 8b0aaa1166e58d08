#include <string>

#include "src/engine/plan/plan.h"

namespace onnx_fuse::engine {
namespace {

using std::to_string;

std::string Text(const Home& home) {
  constexpr const char* kNames[] = {"input", "prepared", "output", "workspace+", "scratch+", "totals+"};
  return kNames[static_cast<int>(home.space)] + to_string(home.at);
}

std::string Text(const Phase& phase, const Nest& nest) {
  std::string text = nest.routine == nullptr ? "map" : nest.routine->traits().name;
  const char* separator = " ";
  for (const Nest::Axis& axis : nest.axes) {
    text.append(separator).append(to_string(FullExtent(phase, axis)));
    separator = "×";
  }
  if (nest.rows_joined > 1) text += ", " + to_string(nest.rows_joined) + " rows joined";
  if (nest.code.wide_loops || nest.code.tall_loops) text += ", compiled";
  text += ":";
  for (const Cursor& cursor : nest.cursors) text.append(" ").append(Text(cursor.home));
  return text;
}

}  // namespace

std::string Print(const Plan& plan) {
  std::string text =
      "plan for " + to_string(plan.threads) + " threads, workspace " + to_string(plan.workspace_bytes) + "\n";
  for (const Phase& phase : plan.phases) {
    text += "phase: " + to_string(phase.tiles) + " tiles in " + to_string(phase.tasks) + " tasks, scratch " +
            to_string(phase.scratch_bytes) + ", tile";
    for (const Phase::Axis& axis : phase.axes)
      text.append(" ").append(to_string(axis.tile)).append("/").append(to_string(axis.extent));
    text += "\n";
    for (const Nest& nest : phase.feeders) text.append("  fed by ").append(Text(phase, nest)).append("\n");
    for (const Nest& nest : phase.nests) text.append("  ").append(Text(phase, nest)).append("\n");
    if (!phase.apart.empty()) text.append("  apart: ").append(phase.apart).append("\n");
  }
  return text;
}

}  // namespace onnx_fuse::engine
