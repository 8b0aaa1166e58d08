#ifndef ONNX_FUSE_SRC_ENGINE_RUNTIME_KERNEL_H_
#define ONNX_FUSE_SRC_ENGINE_RUNTIME_KERNEL_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "src/engine/plan/plan.h"

namespace onnx_fuse::engine {

// A valid program, with plans for the shapes it met most recently. Safe to use from many threads.
class Kernel {
 public:
  Kernel(const program::Program& program, const Machine& machine);

  // `shapes` holds, for each input, a count and then that many numbers: the dimensions or, if its type
  // DecidesShapes, the values. Throws program::Error if they do not fit the program.
  std::shared_ptr<const Plan> PlanFor(std::span<const int64_t> shapes, int threads);
  std::shared_ptr<const Plan> PlanFor(std::span<const int64_t> shapes) {
    return PlanFor(shapes, machine_.threads);
  }

  static Dims KeyOf(std::span<const Dims> inputs);  // As PlanFor takes them.

  std::span<const Type> input_types() const { return input_types_; }
  std::span<const program::Output> outputs() const { return program_.outputs; }

 private:
  struct Entry {
    Dims shapes;
    std::shared_ptr<const Plan> plan;
  };

  // The inputs of an `append`.
  struct Cache {
    int past;
    int length;
  };

  std::span<const int64_t> WithoutFilling(std::span<const int64_t> shapes, Dims& copy) const;
  std::shared_ptr<const Plan> FindRecent(std::span<const int64_t> shapes, int threads);

  const program::Program program_;
  const std::vector<Type> input_types_;
  const Machine machine_;
  std::vector<Cache> caches_;
  std::mutex mutex_;           // Never held while planning.
  std::vector<Entry> recent_;  // The latest first.
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RUNTIME_KERNEL_H_
