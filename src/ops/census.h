// Which sessions run the kernels. docs/deployment.md describes the two functions.
#ifndef ONNX_FUSE_SRC_OPS_CENSUS_H_
#define ONNX_FUSE_SRC_OPS_CENSUS_H_

#include <cstddef>
#include <cstdint>

namespace onnx_fuse::ops {

// Counts as one node of a session while it lives.
class CensusEntry {
 public:
  explicit CensusEntry(const void* session);
  CensusEntry(const CensusEntry&) = delete;
  CensusEntry& operator=(const CensusEntry&) = delete;
  ~CensusEntry();

 private:
  const void* session_;
};

}  // namespace onnx_fuse::ops

extern "C" {
const char* OnnxFuseInstructionSet();
size_t OnnxFuseSessions(int64_t* nodes, size_t capacity);
}

#endif  // ONNX_FUSE_SRC_OPS_CENSUS_H_
