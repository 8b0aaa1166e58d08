#ifndef ONNX_FUSE_SRC_ENGINE_RUNTIME_PREPARED_INPUTS_H_
#define ONNX_FUSE_SRC_ENGINE_RUNTIME_PREPARED_INPUTS_H_

#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// The prepared forms of one node's constant inputs, each made by the first run that needs it. Safe to use
// from many threads.
class PreparedInputs {
 public:
  explicit PreparedInputs(std::vector<bool> is_constant) : is_constant_(std::move(is_constant)) {}

  // Null if the input is not a constant.
  const char* Find(const Preparation& preparation, const void* input);

 private:
  struct Release {
    void operator()(char* block) const;
  };

  const std::vector<bool> is_constant_;
  std::mutex mutex_;
  std::map<std::tuple<int, int, int>, std::unique_ptr<char, Release>> made_;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RUNTIME_PREPARED_INPUTS_H_
