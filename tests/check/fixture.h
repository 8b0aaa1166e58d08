#ifndef ONNX_FUSE_TESTS_CHECK_FIXTURE_H_
#define ONNX_FUSE_TESTS_CHECK_FIXTURE_H_

#include <functional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "onnx_fuse/check.h"
#include "onnx_fuse/ops_library.h"
#include "src/ir/proto.h"
#include "tests/support/folder.h"
#include "tests/support/models.h"

namespace onnx_fuse::check {

using ::testing::HasSubstr;
using Path = std::filesystem::path;

class CheckTest : public ::testing::Test {
 protected:
  Path WriteBytes(std::string_view bytes) { return folder_.Write(absl::StrCat(count_++, ".onnx"), bytes); }
  Path Write(std::string_view text) { return WriteBytes(testing::ModelBytes(text, 20)); }

  onnx::ModelProto Read(const Path& model) const {
    onnx::ModelProto proto;
    EXPECT_TRUE(proto.ParseFromString(folder_.Read(model.filename().string())));
    return proto;
  }

  // A copy of the model in which `change` has been applied to the elements of a float initializer.
  Path WithWeight(const Path& model, std::string_view name,
                  const std::function<void(std::vector<float>&)>& change) {
    onnx::ModelProto proto = Read(model);
    auto& weights = *proto.mutable_graph()->mutable_initializer();
    onnx::TensorProto& weight = *std::ranges::find(weights, name, &onnx::TensorProto::name);
    const Tensor old = TensorTable().Read(weight).value();
    const std::vector<double> wide = *old.ToDoubles();
    std::vector<float> values(wide.begin(), wide.end());
    change(values);
    weight.clear_float_data();
    weight.clear_raw_data();
    EmbedTensor(Tensor::From(ElementType::kFloat32, old.dims(), values), weight);
    return WriteBytes(proto.SerializeAsString());
  }

  Path Fused(const Path& model, const Options& options = {.fuse_all = true}) {
    return WriteBytes(Serialize(*Fuse(model, options).value().model).value());
  }

  CheckResult Compared(const Path& original, const Path& candidate) const {
    return Check(original, candidate, options_).value();
  }

  // Checks `text` against itself with `from` replaced by `to`.
  CheckResult CheckChange(std::string_view text, std::string_view from, std::string_view to) {
    EXPECT_THAT(text, HasSubstr(from));
    return Compared(Write(text), Write(absl::StrReplaceAll(text, {{from, to}})));
  }

  static std::string Failures(const CheckResult& result) {
    std::string text;
    for (const auto& step : result.steps) text += step.passed ? "" : step.name + ": " + step.detail;
    return text;
  }

  testing::Folder folder_;
  CheckOptions options_{.ops_library = OpsLibrary().value(), .threads = 1};
  int count_ = 0;
};

MATCHER(Passes, "") {
  *result_listener << "\n" << Render(arg, ResultFormat::kText);
  return arg.passed();
}

// One layer of a text encoder. `head` turns its state, h, into the output, y.
inline std::string Encoder(std::string_view output = "float[B, S, 64] y",
                           std::string_view head = "y = Identity(h)") {
  return absl::StrCat("g (int64[B, S] ids, int64[B, S] mask) => (", output, R"()
      <float[5000, 64] words = {}, float[200, 64] places = {}, float[64, 64] wq = {}, float[64, 64] wk = {},
       float[64, 64] wv = {}, float[64, 64] wo = {}, float[64, 64] wp = {}, float[64, 1] wy = {}, float[64] bias = {},
       float[64] gain = {}, int64[1] zero = {0}, int64[1] first = {1}, int64 start = {0}, float one = {1}, float low = {-10000},
       float scale = {0.002}, float eighth = {0.125}> {
    length = Shape<start = 1>(ids)
    p = Slice(places, zero, length, zero)
    w = Gather(words, ids)
    e = Add(w, p)
    x = LayerNormalization(e, gain)
    q = MatMul(x, wq)
    k = MatMul(x, wk)
    v = MatMul(x, wv)
    kt = Transpose<perm = [0, 2, 1]>(k)
    qk = MatMul(q, kt)
    scores = Mul(qk, scale)
    kept = Cast<to = 1>(mask)
    hidden = Sub(one, kept)
    penalty = Mul(hidden, low)
    column = Unsqueeze(penalty, first)
    masked = Add(scores, column)
    attention = Softmax(masked)
    context = MatMul(attention, v)
    o = MatMul(context, wo)
    small = Mul(o, eighth)
    biased = Add(small, bias)
    sum = Add(biased, x)
    h = LayerNormalization(sum, gain)
    )",
                      head, "}");
}

// The same with one score for each text.
inline std::string Ranker() {
  return Encoder(
      "float[B, 1] y",
      "c = Gather<axis = 1>(h, start) m = MatMul(c, wp) s = Mul(m, eighth) t = Tanh(s) y = MatMul(t, wy)");
}

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_TESTS_CHECK_FIXTURE_H_
