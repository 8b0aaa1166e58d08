#include "src/check/json.h"

#include "src/document/layer_json.h"

namespace onnx_fuse {

void to_json(document::Json& json, const CheckResult::Score& score) {
  json = {{"output", score.output}, {"mode", score.mode},    {"gate", GateName(score.metric)},
          {"limit", score.limit},   {"mean", score.mean},    {"worst", score.worst},
          {"rows", score.rows},     {"passed", score.passed}};
}

ONNX_FUSE_TO_JSON(CheckResult::Step, name, passed, detail)
ONNX_FUSE_TO_JSON(CheckResult::Output, name, mode, status, passed, random, precision, max_absolute_error,
                  max_relative_error, cosine_similarity, atol, rtol, detail, rms_error, rms_limit, peak_error,
                  peak_limit, rounding)
ONNX_FUSE_TO_JSON(CheckResult::Divergence, node, op, original_node, tensor, detail)
ONNX_FUSE_TO_JSON(CheckResult, original, candidate, runtime_version, seed, steps, cases, outputs,
                  failing_input, notes, gates)
ONNX_FUSE_TO_JSON(BenchResult::Spread, median, low, high)
ONNX_FUSE_TO_JSON(BenchResult::OpTime, op, baseline_seconds, candidate_seconds, baseline_calls,
                  candidate_calls)
ONNX_FUSE_TO_JSON(BenchResult, baseline, candidate, runtime_version, inputs, threads, rounds,
                  baseline_seconds, candidate_seconds, speedup, ops, layers)

namespace check {

using document::Json;

std::string RenderJson(const CheckResult& result) {
  Json json = document::JsonHeader("onnx-fuse-check", 1);
  json["passed"] = result.passed();
  to_json(json, result);
  json["divergence"] = result.divergence ? Json(*result.divergence) : Json();
  return document::Dump(json);
}

std::string RenderJson(const BenchResult& result) {
  Json json = document::JsonHeader("onnx-fuse-bench", 1);
  to_json(json, result);
  json["next_token"] = result.next_token ? Json(*result.next_token) : Json();
  return document::Dump(json);
}

}  // namespace check
}  // namespace onnx_fuse
