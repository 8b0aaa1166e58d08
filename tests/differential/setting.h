#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_SETTING_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_SETTING_H_

#include "onnx_fuse/options.h"
#include "tests/differential/moves.h"

namespace onnx_fuse::differential {

inline constexpr int kAllMoves = 9;

// How the graphs of one model are made, optimized and run.
struct Setting {
  explicit Setting(uint64_t model, int newest_opset = 24) {
    Draft dice(~model, 0, false);
    opset = static_cast<int>(dice.Between(dice.Chance(30) ? 7 : 13, newest_opset));
    options.fuse_all = dice.Chance(65);
    options.verify = true;
    if (dice.Chance(8) && opset >= 13) options.precision = Precision::kBfloat16;
    if (dice.Chance(5)) options.target = Target::kStandard;
    isa = dice.OneOf({"baseline", "avx2", "avx512", "avx512_bf16"});
    threads = dice.OneOf({1, 1, 1, 2, 3});
  }

  Graph Generate(uint64_t seed, int moves) const {
    return RandomGraph(Draft(seed, opset, options.precision == Precision::kBfloat16), moves);
  }

  int opset;
  Options options;
  const char* isa;
  int threads;
};

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_SETTING_H_
