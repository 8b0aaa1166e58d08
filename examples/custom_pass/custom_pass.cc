// Optimizes a model with one more pass, and writes it if it still gives the original's outputs.
//
//   custom_pass in.onnx out.onnx

#include <absl/status/status_macros.h>
#include <onnx_fuse/check.h>
#include <onnx_fuse/fuse.h>
#include <onnx_fuse/ops_library.h>
#include <onnx_fuse/report.h>
#include <onnx_fuse/rewriter.h>

#include <iostream>

namespace {

namespace of = onnx_fuse;

// a - (-b)  =>  a + b
void SubtractNegation(of::Node& node, of::PassContext&) {
  if (!node.Is("Sub")) return;
  const of::Node* negation = node.input(1)->producer();
  if (negation == nullptr || !negation->Is("Neg")) return;
  of::Rewriter rewriter(node);
  of::Rewriter::Replace(node.output(), rewriter.Op("Add", {node.input(0), negation->input(0)}));
}

absl::Status Optimize(const char* input, const char* output) {
  of::Pipeline pipeline = of::DefaultPipeline();
  pipeline.insert(pipeline.begin(),
                  {{of::NodePass("subtract-negation", "a - (-b) to a + b", SubtractNegation)}});
  ABSL_ASSIGN_OR_RETURN(const of::FuseResult result, of::Fuse(input, {}, pipeline));

  of::CheckOptions check_options;
  ABSL_ASSIGN_OR_RETURN(check_options.ops_library, of::OpsLibrary());
  of::SaveOptions save_options;
  save_options.check = [&](const std::filesystem::path& staged) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const of::CheckResult checked, of::Check(input, staged, check_options));
    return checked.passed() ? absl::OkStatus()
                            : absl::AbortedError(of::Render(checked, of::ResultFormat::kText));
  };
  ABSL_RETURN_IF_ERROR(of::Save(result, output, save_options).status());

  ABSL_ASSIGN_OR_RETURN(const of::Report report, of::MakeReport(result));
  std::cout << of::Render(report, of::ReportFormat::kText);
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 3 ? Optimize(argv[1], argv[2]) : absl::InvalidArgumentError("usage: custom_pass IN OUT");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
