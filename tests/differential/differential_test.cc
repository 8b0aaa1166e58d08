#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "gtest/gtest.h"
#include "tests/differential/trial.h"

namespace onnx_fuse::differential {
namespace {

uint64_t Setting(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : fallback;
}

TEST(Differential, RandomGraphsKeepTheirResults) {
  const uint64_t first = Setting("ONNX_FUSE_SEED", 0);
  const uint64_t end = first + Setting("ONNX_FUSE_GRAPHS", 1000);
  Tally tally;
  for (uint64_t seed = first, next = 0; seed < end; seed = next) {
    next = std::min(end, (seed / kGraphsPerModel + 1) * kGraphsPerModel);
    TryGraphs(seed, next, tally);
    for (const std::string& failure : std::exchange(tally.failures, {})) ADD_FAILURE() << failure;
    if (next % 1000 == 0 || next == end) {
      std::cout << "to seed " << next << ": " << tally.graphs << " graphs, " << tally.rejected
                << " rejected, " << tally.fused_nodes << " fused nodes, " << tally.outputs << " outputs, "
                << tally.disputed << " disputed, " << 100 * tally.narrow / static_cast<double>(tally.outputs)
                << "% narrow\n"
                << std::flush;
    }
  }
  if (tally.graphs < 1000) return;
  // The test must not pass by comparing nothing.
  EXPECT_LT(tally.rejected, tally.graphs / 20);
  EXPECT_LE(tally.retreated, tally.graphs / 1000);
  EXPECT_LT(tally.disputed, tally.outputs / 50);
  EXPECT_GT(tally.narrow, 0.7 * static_cast<double>(tally.outputs));
  EXPECT_GT(tally.fused_nodes, tally.graphs / 2);
}

}  // namespace
}  // namespace onnx_fuse::differential
