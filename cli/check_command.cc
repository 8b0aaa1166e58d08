// The check and bench commands.
#include "cli/check_command.h"

#include <CLI/CLI.hpp>
#include <memory>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "cli/files.h"
#include "cli/folders.h"
#include "cli/terminal.h"
#include "onnx_fuse/bench.h"
#include "onnx_fuse/ops_library.h"
#include "src/io/staging.h"

namespace onnx_fuse::cli {
namespace {

namespace fs = std::filesystem;

// CLI::Range lets NaN through, and a tolerance of NaN would pass anything.
CLI::Validator Between(double low, double high) {
  return {[=](const std::string& text) {
            double value = 0;
            const bool valid = absl::SimpleAtod(text, &value) && value >= low && value <= high;
            return valid ? "" : absl::StrCat("'", text, "' is not a number from ", low, " to ", high);
          },
          ""};
}

absl::Status CheckResultFiles(const std::vector<fs::path>& files, const std::vector<fs::path>& models) {
  for (const fs::path& file : files) {
    ABSL_RETURN_IF_ERROR(ResultFormatOf(file).status());
    ABSL_RETURN_IF_ERROR(CheckWritable(file, models));
  }
  return absl::OkStatus();
}

struct ModelPair {
  fs::path first;
  fs::path second;
  std::vector<std::string> chosen;  // In folders.
};

absl::StatusOr<int> RunCheck(const ModelPair& models, bool alone, CheckFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const bool is_folder, IsFolder(models.first, models.chosen));
  if (is_folder)
    return CheckFolder(models.first, alone ? std::nullopt : std::optional(models.second), models.chosen,
                       flags);
  ABSL_RETURN_IF_ERROR(PrepareCheck(flags, models.first, alone ? models.first : models.second));
  ShowProgress("check");
  ABSL_ASSIGN_OR_RETURN(const CheckResult result, alone ? CheckAlone(models.first, flags.options)
                                                        : Check(models.first, models.second, flags.options));
  ABSL_RETURN_IF_ERROR(
      Present([&](ResultFormat format) { return Render(result, format); }, flags.result_files));
  return result.passed() ? kSuccess : kCheckFailed;
}

absl::StatusOr<int> RunBench(const ModelPair& models, bool alone, BenchOptions options,
                             const std::vector<fs::path>& files) {
  ABSL_RETURN_IF_ERROR(CheckPlainResultFiles(files, {models.first, models.second}));
  options.ops_library = OpsLibrary().value_or("");
  ShowProgress("bench");
  ABSL_ASSIGN_OR_RETURN(const BenchResult result, alone ? BenchAlone(models.first, options)
                                                        : Bench(models.first, models.second, options));
  ABSL_RETURN_IF_ERROR(Present([&](ResultFormat format) { return Render(result, format); }, files));
  return kSuccess;
}

}  // namespace

void AddRunFlags(CLI::App& app, TestInputs& inputs, int& threads, RuntimeOptions& runtime) {
  app.add_option("--inputs", inputs.files,
                 "Use these inputs: an .npz file or a test_data_set folder. Repeatable")
      ->type_name("PATH")
      ->allow_extra_args(false);
  AddShapeFlag(app, "--test-shape", "Generate an input at this shape. Repeatable",
               [&inputs](const std::string& name, const std::vector<int64_t>& shape) {
                 inputs.shapes[name].push_back(shape);
               });
  app.add_option("--seed", inputs.seed, "Seed the generated inputs; 0 by default");
  app.add_option("--threads", threads, "ONNX Runtime's threads; one per core by default")
      ->check(Between(1, 1024));
  app.add_option("--runtime", runtime.library,
                 "Run on this ONNX Runtime: a libonnxruntime.so, its folder, or 'bundled'")
      ->type_name("PATH");
  app.add_option("--custom-ops", runtime.custom_ops, "Load this library of the model's own ops. Repeatable")
      ->type_name("PATH")
      ->allow_extra_args(false);
}

void AddGateFlags(CLI::App& app, std::vector<Gate>& gates) {
  const auto add = [&](Metric metric, const std::string& description, double low, double high) {
    app.add_option(absl::StrCat("--", GateName(metric)), description)
        ->type_name("[OUTPUT=]LIMIT")
        ->take_all()
        ->each([&gates, metric, low, high](const std::string& text) {
          const size_t equals = text.rfind('=');
          const std::string limit = text.substr(equals + 1);
          if (const std::string error = Between(low, high)(limit); !error.empty())
            throw CLI::ValidationError(error);
          gates.push_back({metric, std::strtod(limit.c_str(), nullptr),
                           equals == text.npos ? "" : text.substr(0, equals)});
        });
  };
  add(Metric::kCosine, "Require this mean cosine similarity, in place of a tolerance", -1, 1);
  add(Metric::kTop1, "Require this share of rows, from 0 to 1, to pick the same element", 0, 1);
  add(Metric::kKl, "Allow this mean KL divergence, in nats", 0, 1e9);
  add(Metric::kSnr, "Require this signal-to-noise ratio, in dB", -200, 200);
  add(Metric::kRank, "Require this mean rank correlation", -1, 1);
}

void AddPlainResultFlag(CLI::App& app, std::vector<fs::path>& files) {
  app.add_option("--report", files, "Write the result: .json, .md or .txt. Repeatable")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

absl::Status CheckPlainResultFiles(const std::vector<fs::path>& files, const std::vector<fs::path>& models) {
  for (const fs::path& file : files) {
    if (ResultFormatOf(file).value_or(ResultFormat::kJUnit) == ResultFormat::kJUnit)
      return absl::InvalidArgumentError(file.string() +
                                        ": this result's name must end in .json, .md or .txt");
  }
  return CheckResultFiles(files, models);
}

absl::Status Present(const std::function<std::string(ResultFormat)>& render,
                     const std::vector<fs::path>& files) {
  Print(render(ResultFormat::kText));
  return WriteResults(render, files);
}

absl::Status WriteResults(const std::function<std::string(ResultFormat)>& render,
                          const std::vector<fs::path>& files) {
  for (const fs::path& file : files) {
    ABSL_ASSIGN_OR_RETURN(const ResultFormat format, ResultFormatOf(file));
    ABSL_RETURN_IF_ERROR(WriteFile(file, render(format)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Report::Time> MeasureTime(const fs::path& original, const fs::path& candidate,
                                         const CheckOptions& options) {
  ShowProgress("profile");
  ABSL_ASSIGN_OR_RETURN(BenchResult timed, Bench(original, candidate,
                                                 {.inputs = options.inputs,
                                                  .ops_library = OpsLibrary().value_or(""),
                                                  .threads = options.threads,
                                                  .seconds = 2,
                                                  .runtime = options.runtime}));
  return Report::Time{timed.inputs, timed.speedup.median, std::move(timed.layers)};
}

CLI::App& AddCheckFlags(CLI::App& app, CheckFlags& flags, const char* result_flag) {
  CLI::App& group = *app.add_option_group("Checking");
  CheckOptions& options = flags.options;
  AddRunFlags(group, options.inputs, options.threads, options.runtime);
  AddGateFlags(group, options.gates);
  group
      .add_option("--atol", options.atol,
                  "The absolute tolerance; by default the limits follow from the model's own rounding")
      ->check(Between(0, 1e300));
  group.add_option("--rtol", options.rtol, "The relative tolerance")->check(Between(0, 1e300));
  group
      .add_option("--min-fused", options.min_fused_percent,
                  "Fail if a smaller share of elementwise ops is fused")
      ->type_name("PERCENT")
      ->check(Between(0, 100));
  group
      .add_option("--min-speedup", options.min_speedup,
                  "Fail if the candidate is not this many times as fast")
      ->type_name("X")
      ->check(Between(0, 1e9));
  group
      .add_option("--save-input", options.failing_input,
                  "Save a failing input here, not in MODEL.failing-input.npz")
      ->type_name("FILE.npz");
  group
      .add_option(result_flag, flags.result_files,
                  "Write the result: .json, .md, .txt or JUnit .xml. Repeatable")
      ->type_name("FILE")
      ->allow_extra_args(false);
  return group;
}

absl::Status PrepareCheck(CheckFlags& flags, const fs::path& original, const fs::path& candidate) {
  fs::path& failing_input = flags.options.failing_input;
  if (failing_input.empty()) failing_input = fs::path(candidate).replace_extension(".failing-input.npz");
  if (!absl::EndsWithIgnoreCase(failing_input.string(), ".npz")) {
    return absl::InvalidArgumentError(failing_input.string() + ": a saved input's name must end in .npz");
  }
  flags.options.ops_library = OpsLibrary().value_or("");
  return CheckResultFiles(flags.result_files, {original, candidate});
}

Command CheckCommand(CLI::App& app) {
  auto models = std::make_shared<ModelPair>();
  auto flags = std::make_shared<CheckFlags>();
  app.add_option("original", models->first, "The model or folder to trust, or the only one")->required();
  const CLI::Option* candidate =
      app.add_option("candidate", models->second, "The model to check, from any optimizer");
  AddModelsFlag(app, models->chosen);
  AddDimFlag(app, flags->options.inputs.dims);
  AddShapeFlag(app, "--input-shape", "The candidate was pinned to this shape on purpose. Repeatable",
               [flags](const std::string& name, const std::vector<int64_t>& shape) {
                 flags->options.input_shapes[name] = shape;
               });
  AddList(app, "--outputs", flags->options.outputs, "The candidate keeps only these outputs on purpose");
  app.add_flag("--freeze-initializers", flags->options.freeze_initializers,
               "The candidate drops the inputs that have an initializer on purpose");
  AddCheckFlags(app, *flags, "--report");
  app.footer(R"(Examples:
  onnx-fuse check model.onnx fused.onnx --report check.xml
  onnx-fuse check model.onnx int8.onnx --inputs cases/ --min-cosine 0.99
  onnx-fuse check model.onnx --inputs sample.npz

Exit codes: 0 passed, 1 failed, 2 nothing could be compared.)");
  return [=] { return RunCheck(*models, candidate->count() == 0, *flags); };
}

Command BenchCommand(CLI::App& app) {
  auto models = std::make_shared<ModelPair>();
  auto options = std::make_shared<BenchOptions>();
  auto files = std::make_shared<std::vector<fs::path>>();
  app.add_option("baseline", models->first, "The model to compare with, or the only one")->required();
  const CLI::Option* candidate =
      app.add_option("candidate", models->second, "The model that should be faster");
  AddRunFlags(app, options->inputs, options->threads, options->runtime);
  AddDimFlag(app, options->inputs.dims);
  app.add_option("--seconds", options->seconds, "How long to time them; 5 by default")
      ->check(Between(0, 86400));
  AddPlainResultFlag(app, *files);
  app.footer(
      "Example:\n  onnx-fuse bench model.onnx fused.onnx --dim batch=8 --dim sequence=256 --threads 4");
  return [=] { return RunBench(*models, candidate->count() == 0, *options, *files); };
}

}  // namespace onnx_fuse::cli
