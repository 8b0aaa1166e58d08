#include "passes/manager.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "src/ir/print.h"
#include "src/ir/verify.h"

namespace onnx_fuse {
namespace {

// Real models settle in under ten rounds. The model is right after any number of them.
constexpr int kMaxRounds = 50;

bool Lists(const std::vector<std::string>& names, const Pass& pass) {
  return std::ranges::count(names, pass.name) > 0;
}

absl::Status RunPass(const Pass& pass, Model& model, PassContext& context, PassRecord& record) {
  const Options& options = context.options;
  if (options.progress) options.progress(pass.name);
  const auto start = std::chrono::steady_clock::now();
  const int64_t changes = model.change_count();
  const int64_t nodes = model.CountNodes();
  absl::Status status = pass.run(model, context);
  ++record.runs;
  record.changes += model.change_count() - changes;
  record.nodes_removed += nodes - model.CountNodes();
  record.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (status.ok() && options.verify) status = Verify(model);
  if (!status.ok()) return {status.code(), absl::StrCat("pass ", pass.name, ": ", status.message())};
  if (options.log && (options.print_ir_after_all || Lists(options.print_ir_after, pass))) {
    const bool repeats = record.runs > 1 && model.change_count() == changes;
    options.log(repeats ? absl::StrCat("# IR after ", pass.name, ": unchanged")
                        : absl::StrCat("# IR after ", pass.name, "\n", ToText(model)));
  }
  return absl::OkStatus();
}

}  // namespace

void PassContext::Trace(std::string_view line) const {
  if (options.debug && options.log) options.log(absl::StrReplaceAll(line, {{"\n", "\\x0a"}}));
}

Pass NodePass(std::string name, std::string description, std::function<void(Node&, PassContext&)> rewrite) {
  return {std::move(name), std::move(description),
          [rewrite = std::move(rewrite)](Model& model, PassContext& context) {
            model.ForEachNode([&](Node& node) { rewrite(node, context); });
            return absl::OkStatus();
          }};
}

absl::Status CheckPassNames(const Pipeline& pipeline, const Options& options) {
  for (const std::vector<std::string>* names : {&options.passes, &options.skip, &options.print_ir_after}) {
    for (const std::string& name : *names) {
      const auto has_it = [&](const Stage& stage) {
        return std::ranges::count(stage.passes, name, &Pass::name) > 0;
      };
      if (std::ranges::none_of(pipeline, has_it)) {
        return absl::InvalidArgumentError(
            absl::StrCat("there is no pass named '", name, "'; see --list-passes"));
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<PassRecord>> RunPipeline(const Pipeline& pipeline, Model& model,
                                                    PassContext& context) {
  const Options& options = context.options;
  std::vector<PassRecord> records;
  for (const Stage& stage : pipeline) {
    for (int round = 0; round < (stage.repeat ? kMaxRounds : 1); ++round) {
      const int64_t changes = model.change_count();
      for (const Pass& pass : stage.passes) {
        if (Lists(options.skip, pass) || (!options.passes.empty() && !Lists(options.passes, pass))) continue;
        auto record = std::ranges::find(records, pass.name, &PassRecord::name);
        if (record == records.end()) record = records.insert(record, {pass.name});
        ABSL_RETURN_IF_ERROR(RunPass(pass, model, context, *record));
      }
      if (model.change_count() == changes) break;
    }
  }
  return records;
}

}  // namespace onnx_fuse
