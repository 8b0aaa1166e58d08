// What to try next. Each rule looks at the report, and adds its advice if that is likely to gain.
#include <algorithm>
#include <map>

#include "fmt/format.h"
#include "onnx_fuse/report.h"
#include "src/document/document.h"

namespace onnx_fuse {
namespace {

using document::Bytes;
using Advice = std::optional<Report::Advice>;

// A smaller part of the time or the size is not worth a step.
constexpr double kNotableShare = 0.1;
constexpr double kTimingNoise = 1.03;

// What a lower precision gains on a layer with a product, beside its float32 kernel.
constexpr double kLeastInt8Gain = 1.3;
constexpr double kMostInt8Gain = 1.7;
constexpr double kBfloat16Gain = 2;
constexpr double kInt4Bits = 4.5;

template <typename Select>
double MeasuredShare(const Report::Time& time, Select select) {
  double all = 0;
  double selected = 0;
  for (const LayerTime& layer : time.layers) {
    all += layer.candidate_seconds;
    selected += select(layer) ? layer.candidate_seconds : 0;
  }
  return all > 0 ? selected / all : 0;
}

double ProductShare(const Report& report) {
  if (!report.time) return report.headroom.product_share;
  return MeasuredShare(*report.time, [&](const LayerTime& layer) {
    return report.headroom.product_nodes.contains(layer.node);
  });
}

// Of a run, if this share of it gains that much.
double Overall(double share, double gain) { return 1 / (1 - share + share / gain); }

std::string SizeWith(const Report& report, int64_t float_bytes, double bits) {
  return fmt::format("about {} in place of {}",
                     Bytes(report.after.file_bytes - float_bytes * (1 - bits / 32)),
                     Bytes(report.after.file_bytes));
}

Advice KeepTheInput(const Report& report) {
  if (!report.time || report.time->speedup * kTimingNoise >= 1) return std::nullopt;
  return {{"Keep the input on this CPU, or only simplify it", "--target standard",
           fmt::format("The input was measured to be {:.2f}x as fast as this result.",
                       1 / report.time->speedup)}};
}

Advice UseFusion(const Report& report) {
  const auto group = std::ranges::find(report.unfused, "not-planned", &Report::UnfusedGroup::reason);
  if (!report.regions.empty() || group == report.unfused.end()) return std::nullopt;
  return {{"Fuse it, if it runs on ONNX Runtime's CPU provider", "--target fused",
           fmt::format("Its elementwise ops move {} of the {} in a run, and fusing saves most of that.",
                       Bytes(group->traffic_bytes), Bytes(report.after.traffic_bytes))}};
}

Advice UseInt4(const Report& report) {
  const Report::Headroom& room = report.headroom;
  if (!room.generates_tokens) return std::nullopt;
  return {{"Store the weights in 4 bits, and check the result with --max-kl", "--precision int4",
           fmt::format("The file is {}. A next token's time goes to reading the weights, so it is several "
                       "times as fast. This loses the most accuracy.",
                       SizeWith(report, room.matrix_bytes, kInt4Bits))}};
}

Advice UseInt8(const Report& report) {
  const double share = ProductShare(report);
  if (share < kNotableShare) return std::nullopt;
  return {{"Let tune find how much int8 the accuracy allows",
           fmt::format("onnx-fuse tune IN OUT --inputs CASES {}",
                       report.headroom.generates_tokens ? "--max-kl 0.05" : "--min-cosine 0.998"),
           fmt::format(
               "Layers with float32 matrices take {} {:.0f}% of the time. With all in int8, expect {:.1f}x "
               "to {:.1f}x this result's speed on AVX2, more with VNNI, and a file of {}.",
               report.time ? "a measured" : "an estimated", 100 * share, Overall(share, kLeastInt8Gain),
               Overall(share, kMostInt8Gain), SizeWith(report, report.headroom.matrix_bytes, 8))}};
}

Advice UseBfloat16(const Report& report) {
  const double share = ProductShare(report);
  if (share < kNotableShare || report.regions.empty()) return std::nullopt;
  return {
      {"On a CPU with AVX-512 BF16, multiply in bfloat16", "--precision bf16",
       fmt::format(
           "Up to {:.1f}x this result's speed, with far less error than int8. On other CPUs it is slower.",
           Overall(share, kBfloat16Gain))}};
}

Advice UseFloat16(const Report& report) {
  const int64_t bytes = report.headroom.matrix_bytes + report.headroom.filter_bytes;
  if (bytes <= 2 * kNotableShare * report.after.file_bytes) return std::nullopt;
  return {{"If size matters most, store the weights in float16", "--precision fp16",
           fmt::format("The file is {}. The arithmetic stays float32.", SizeWith(report, bytes, 16))}};
}

Advice PinShapes(const Report& report) {
  const auto group = std::ranges::find(report.unfused, "unknown-operand", &Report::UnfusedGroup::reason);
  if (report.dims.empty() || group == report.unfused.end()) return std::nullopt;
  const double share = group->traffic_bytes / report.after.traffic_bytes;
  if (!(share >= kNotableShare)) return std::nullopt;
  return {
      {"Pin the input sizes that never change", "--input-shape NAME:1,128",
       fmt::format(
           "That may let {} be fused whose operands are not known now, with {:.0f}% of the memory traffic.",
           document::Plural(group->nodes.size(), "node"), 100 * share)}};
}

Advice ReplaceSlowestOp(const Report& report) {
  if (!report.time) return std::nullopt;
  std::map<std::string, double> left;
  for (const LayerTime& layer : report.time->layers) {
    if (!layer.kind.starts_with("fused")) left[layer.kind] += layer.candidate_seconds;
  }
  const auto slowest = std::ranges::max_element(left, {}, [](const auto& kind) { return kind.second; });
  if (slowest == left.end() || report.regions.empty()) return std::nullopt;
  const double share =
      MeasuredShare(*report.time, [&](const LayerTime& layer) { return layer.kind == slowest->first; });
  if (share < kNotableShare) return std::nullopt;
  return {
      {"See why the slowest op was left to ONNX Runtime, and export it in a form that fuses",
       "--explain NODE",
       fmt::format("The {} nodes take {:.0f}% of the time. At twice their speed, a run is {:.2f}x as fast.",
                   slowest->first, 100 * share, Overall(share, 2))}};
}

Advice Measure(const Report& report) {
  if (report.time) return std::nullopt;
  return {{"Measure it on the CPU that it will run on", "onnx-fuse IN OUT --profile",
           "The real speedup and the time of each layer, in place of these estimates."}};
}

Advice Deploy(const Report& report) {
  if (!report.time || report.regions.empty() || report.time->speedup < kTimingNoise) return std::nullopt;
  return {{"Deploy it with the ops library", "onnx-fuse ops-library",
           fmt::format("The measured {:.2f}x. Without the library it runs about as the input does.",
                       report.time->speedup)}};
}

Advice TimeOtherSizes(const Report& report) {
  if (!report.time || Deploy(report)) return std::nullopt;
  return {{"Time it on your own inputs and threads", "onnx-fuse bench IN OUT --inputs CASE",
           "Nothing was gained on these. Fusion gains more on tensors that outgrow the cache."}};
}

}  // namespace

std::vector<Report::Advice> Advise(const Report& report) {
  std::vector<Report::Advice> all;
  for (const auto rule : {KeepTheInput, UseFusion, UseInt4, UseInt8, UseBfloat16, ReplaceSlowestOp, PinShapes,
                          UseFloat16, Measure, Deploy, TimeOtherSizes}) {
    if (Advice advice = rule(report)) all.push_back(*std::move(advice));
  }
  return all;
}

}  // namespace onnx_fuse
