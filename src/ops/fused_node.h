#ifndef ONNX_FUSE_SRC_OPS_FUSED_NODE_H_
#define ONNX_FUSE_SRC_OPS_FUSED_NODE_H_

#include <memory>

#include "onnxruntime_c_api.h"
#include "src/kernels/kernel.h"

namespace onnx_fuse::ops {

// Throws program::Error with a failed status's message.
void ThrowIfFailed(const OrtApi& api, OrtStatus* status);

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
  void DescribeInput(size_t index, const OrtValue* value, std::vector<int64_t>& shapes) const;

  const OrtApi& api_;
  std::shared_ptr<kernels::Kernel> kernel_;
  std::vector<std::vector<int64_t>> constant_shapes_;  // Empty for an input that is not a constant.
  OrtAllocator* allocator_ = nullptr;
};

}  // namespace onnx_fuse::ops

#endif  // ONNX_FUSE_SRC_OPS_FUSED_NODE_H_
