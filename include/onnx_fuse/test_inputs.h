#ifndef ONNX_FUSE_TEST_INPUTS_H_
#define ONNX_FUSE_TEST_INPUTS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace onnx_fuse {

// What a check or a benchmark feeds the models. Whatever is not given here is generated.
struct TestInputs {
  // .npz files, test_data_set folders, or folders of those. Each is one case.
  std::vector<std::filesystem::path> files;
  // Shapes by input name. An input with several takes them in turn. A size of -1 is left open.
  std::map<std::string, std::vector<std::vector<int64_t>>> shapes;
  std::map<std::string, int64_t> dims;  // Sizes by dimension name.
  uint64_t seed = 0;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_TEST_INPUTS_H_
