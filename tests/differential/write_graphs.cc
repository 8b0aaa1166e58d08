// Usage: write_graphs FOLDER FIRST_SEED COUNT NEWEST_OPSET. Writes random graphs for tests/runtimes, which
// runs them in other releases of ONNX Runtime: SEED.onnx, and SEED.case from EncodeCase.

#include <filesystem>
#include <fstream>

#include "tests/differential/encode.h"
#include "tests/differential/setting.h"

namespace onnx_fuse::differential {
namespace {

bool Write(const std::filesystem::path& path, const std::string& bytes) {
  return static_cast<bool>(std::ofstream(path) << bytes << std::flush);
}

bool WriteGraph(const std::filesystem::path& folder, uint64_t seed, int newest_opset) {
  const Setting setting(seed, newest_opset);
  const Graph graph = setting.Generate(seed, kAllMoves);
  std::string flags = setting.options.fuse_all ? "--fuse-all" : "";
  if (setting.options.precision == Precision::kBfloat16) flags += " --precision=bf16";
  if (setting.options.target == Target::kStandard) flags += " --target=standard";
  return Write(folder / (std::to_string(seed) + ".onnx"), EncodeModel({&graph, 1}, setting.opset)) &&
         Write(folder / (std::to_string(seed) + ".case"), EncodeCase(graph, flags));
}

}  // namespace
}  // namespace onnx_fuse::differential

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const uint64_t first = std::stoull(argv[2]);
  for (uint64_t seed = first; seed < first + std::stoull(argv[3]); ++seed) {
    if (!onnx_fuse::differential::WriteGraph(argv[1], seed, std::stoi(argv[4]))) return 1;
  }
  return 0;
}
