#ifndef ONNX_FUSE_SRC_OPS_FUSED_NODE_H_
#define ONNX_FUSE_SRC_OPS_FUSED_NODE_H_

#include <atomic>
#include <memory>

#include "src/engine/runtime/constant_inputs.h"
#include "src/engine/runtime/kernel.h"
#include "src/engine/runtime/prepared_inputs.h"
#include "src/ops/census.h"
#include "src/ops/session_host.h"

namespace onnx_fuse::ops {

// One fused node of one session. It throws on every failure.
class FusedNode {
 public:
  FusedNode(const OrtApi& api, const OrtKernelInfo* info);
  FusedNode(const FusedNode&) = delete;
  FusedNode& operator=(const FusedNode&) = delete;
  ~FusedNode();

  // May run on several threads at once.
  void Compute(OrtKernelContext* context) const;

  const OrtApi& api() const { return api_; }

 private:
  void DescribeInput(size_t index, program::Type type, const OrtValue* value,
                     std::vector<int64_t>& shapes) const;

  const OrtApi& api_;
  CensusEntry census_entry_;
  std::shared_ptr<engine::Kernel> kernel_;
  std::vector<std::optional<engine::ConstantInput>> constants_;  // One for each of the kernel's inputs.
  std::vector<char> computed_constants_;
  std::unique_ptr<engine::PreparedInputs> prepared_;
  mutable std::atomic<int> threads_seen_ = 0;
  OrtAllocator* allocator_ = nullptr;
};

}  // namespace onnx_fuse::ops

#endif  // ONNX_FUSE_SRC_OPS_FUSED_NODE_H_
