#include "src/kernels/kernel.h"

#include <algorithm>

#include "src/kernels/storage.h"

namespace onnx_fuse::kernels {
namespace {

// Enough for a server that sees sentences of many lengths. A plan takes a few kilobytes.
constexpr size_t kPlansKept = 128;

}  // namespace

Kernel::Kernel(const program::Program& program, const Isa& isa, int cores)
    : program_(Normalize(WithoutDeadCode(program))),
      input_types_(program.InputTypes()),
      isa_(isa),
      cores_(cores) {}

std::shared_ptr<const Plan> Kernel::PlanFor(std::span<const int64_t> shapes) {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(recent_, [&](const Entry& e) { return std::ranges::equal(e.shapes, shapes); });
  if (found != recent_.end()) {
    std::rotate(recent_.begin(), found, found + 1);
    return recent_.front().plan;
  }
  std::vector<Dims> inputs;
  for (auto next = shapes.begin(); next != shapes.end(); next += 1 + *next)
    inputs.emplace_back(next + 1, next + 1 + *next);
  auto plan = std::make_shared<const Plan>(MakePlan(program_, inputs, isa_, cores_));
  if (recent_.size() == kPlansKept) recent_.pop_back();
  recent_.insert(recent_.begin(), {{shapes.begin(), shapes.end()}, plan});
  return plan;
}

}  // namespace onnx_fuse::kernels
