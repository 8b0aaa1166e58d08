#ifndef ONNX_FUSE_SRC_OPS_FUSED_NODE_H_
#define ONNX_FUSE_SRC_OPS_FUSED_NODE_H_

#include <atomic>
#include <memory>

#include "src/engine/runtime/kernel.h"
#include "src/engine/runtime/prepared_inputs.h"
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
  struct Constant {
    std::vector<int64_t> shape;  // As Kernel::PlanFor takes it. Empty if the input is not a constant.
    const void* data = nullptr;
  };

  void DescribeInput(size_t index, const OrtValue* value, std::vector<int64_t>& shapes) const;

  const OrtApi& api_;
  std::shared_ptr<engine::Kernel> kernel_;
  std::vector<Constant> constants_;  // One for each input.
  std::unique_ptr<engine::PreparedInputs> prepared_;
  mutable std::atomic<int> threads_seen_ = 0;
  OrtAllocator* allocator_ = nullptr;
};

}  // namespace onnx_fuse::ops

#endif  // ONNX_FUSE_SRC_OPS_FUSED_NODE_H_
