#include "src/engine/runtime/kernel.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "src/engine/loops/normalize.h"
#include "src/engine/schedule/schedule.h"
#include "src/program/decoder_ops.h"

namespace onnx_fuse::engine {
namespace {

// Enough for a server that sees sentences of many lengths. A plan takes a few kilobytes.
constexpr size_t kPlansKept = 128;

}  // namespace

Kernel::Kernel(const program::Program& program, const Machine& machine)
    : program_(Normalize(program)), input_types_(program.InputTypes()), machine_(machine) {
  const auto port = [&](int value) {
    return static_cast<int>(std::ranges::count(std::span(program.instructions).first(value), Op::kInput,
                                               &program::Instruction::op));
  };
  for (const program::Instruction& instruction : program.instructions) {
    if (instruction.op == Op::kAppend)
      caches_.push_back(
          {port(instruction.operands[program::kPast]), port(instruction.operands[program::kLength])});
  }
}

// A length that fits all caches changes no shape. It is written as 0, so that one plan serves as they fill.
std::span<const int64_t> Kernel::WithoutFilling(std::span<const int64_t> shapes, Dims& copy) const {
  if (caches_.empty()) return shapes;
  copy.assign(shapes.begin(), shapes.end());
  const auto numbers = [&](int input) {
    int64_t* next = copy.data();
    for (; input > 0; --input) next += 1 + *next;
    return std::span(next + 1, *next);
  };
  for (const auto& [past, length] : caches_) {
    if (numbers(past).size() < 2 || numbers(length).size() != 1 ||
        numbers(length)[0] > numbers(past).end()[-2])
      return shapes;
  }
  for (const Cache& cache : caches_) numbers(cache.length)[0] = 0;
  return copy;
}

Dims Kernel::KeyOf(std::span<const Dims> inputs) {
  Dims key;
  for (const Dims& dims : inputs) {
    key.push_back(std::ssize(dims));
    key.insert(key.end(), dims.begin(), dims.end());
  }
  return key;
}

std::shared_ptr<const Plan> Kernel::FindRecent(std::span<const int64_t> shapes, int threads) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(recent_, [&](const Entry& entry) {
    return std::ranges::equal(entry.shapes, shapes) && entry.plan->threads == threads;
  });
  if (found == recent_.end()) return nullptr;
  std::rotate(recent_.begin(), found, found + 1);
  return recent_.front().plan;
}

std::shared_ptr<const Plan> Kernel::PlanFor(std::span<const int64_t> shapes, int threads) {
  thread_local Dims copy;
  shapes = WithoutFilling(shapes, copy);
  if (std::shared_ptr<const Plan> plan = FindRecent(shapes, threads)) return plan;
  std::vector<Dims> inputs;
  for (auto next = shapes.begin(); next != shapes.end(); next += 1 + *next)
    inputs.emplace_back(next + 1, next + 1 + *next);
  auto plan = std::make_shared<const Plan>(MakePlan(program_, inputs, machine_.WithThreads(threads)));
  if (std::getenv("ONNX_FUSE_PRINT_PLANS") != nullptr)
    std::fputs((Formula(program_) + "\n" + Print(*plan)).c_str(), stderr);
  const std::scoped_lock lock(mutex_);
  if (recent_.size() == kPlansKept) recent_.pop_back();
  recent_.insert(recent_.begin(), {{shapes.begin(), shapes.end()}, plan});
  return plan;
}

}  // namespace onnx_fuse::engine
