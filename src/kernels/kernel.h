#ifndef ONNX_FUSE_SRC_KERNELS_KERNEL_H_
#define ONNX_FUSE_SRC_KERNELS_KERNEL_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "src/kernels/plan.h"

namespace onnx_fuse::kernels {

// A valid program, with plans for the shapes it met most recently. Safe to use from many threads.
class Kernel {
 public:
  Kernel(const program::Program& program, const Isa& isa, int cores);

  // `shapes` holds, for each input, a count and then that many numbers: the dimensions or, for a kShape
  // input, the values. Throws program::Error if they do not fit the program.
  std::shared_ptr<const Plan> PlanFor(std::span<const int64_t> shapes);

  std::span<const Type> input_types() const { return input_types_; }
  std::span<const program::Output> outputs() const { return program_.outputs; }

 private:
  struct Entry {
    Dims shapes;
    std::shared_ptr<const Plan> plan;
  };

  const program::Program program_;
  const std::vector<Type> input_types_;
  const Isa& isa_;
  const int cores_;
  std::mutex mutex_;
  std::vector<Entry> recent_;  // The latest first.
};

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_KERNEL_H_
