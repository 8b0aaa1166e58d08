// Any program and shapes must give an error, or a result that depends on the inputs alone: not on what the
// memory held, the order of the tasks, or an output sharing an input's buffer. Run it with scripts/fuzz.
//
// Bytes that start with "onnx-fuse" are a program's text, a zero byte and the shapes. Any others choose
// instructions, which reaches the planner far more often than changed text does.

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <utility>

#include "src/engine/runtime/kernel.h"
#include "src/engine/runtime/run.h"
#include "src/program/panels.h"

namespace onnx_fuse::engine {
namespace {

using program::Instruction;
using program::Program;

constexpr int64_t kMostElementsRun = 1 << 18;

class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  bool empty() const { return next_ >= bytes_.size(); }
  int Below(size_t count) { return empty() ? 0 : static_cast<uint8_t>(bytes_[next_++]) % count; }

  int64_t Size() {
    constexpr int64_t kSizes[] = {1,  1,  2,  2,  3,  3,  4,  4,   5,   6,   8,    12,
                                  16, 17, 24, 32, 49, 64, 96, 128, 130, 256, 1000, 4096};
    constexpr int64_t kExtremes[] = {0, 0, 0, 70000, 1 << 22, int64_t{1} << 31, int64_t{1} << 43, INT64_MAX};
    const int choice = Below(256);
    return choice >= 248 ? kExtremes[choice - 248] : kSizes[choice % std::size(kSizes)];
  }

  int64_t Integer() {
    const int kind = Below(16);
    return kind < 11 ? Below(7) - 2 : kind < 14 ? Size() : kind == 14 ? -Size() : INT64_MIN;
  }

  Dims Shape() {
    Dims dims(Below(5));
    for (int64_t& dim : dims) dim = Size();
    return dims;
  }

 private:
  std::string_view bytes_;
  size_t next_ = 0;
};

struct Case {
  Program program;
  std::vector<Dims> inputs;

  int AddInput(Type type, Dims dims) {
    inputs.push_back(std::move(dims));
    return program.Add({.op = Op::kInput, .type = type});
  }
};

// Adds an instruction on `x` that is likely to fit, with any inputs that it needs.
void Extend(Case& test, int x, Dims dims, Choices& choices) {
  const std::span<const program::OpInfo> all = program::kOps;
  const size_t elementwise = program::ElementwiseOps().size();
  const int kind = choices.Below(4);
  const program::OpInfo& info = kind == 0 ? all[choices.Below(elementwise)]
                                : kind == 1
                                    ? all[1 + choices.Below(4)]
                                    : all[elementwise + 1 + choices.Below(all.size() - elementwise - 1)];
  Instruction instruction{info.op, {x}};
  std::vector<int64_t>& integers = instruction.integers;
  const auto other = [&] {
    if (choices.Below(2) == 0) return choices.Below(test.program.instructions.size());
    Dims own = dims;
    for (int64_t& dim : own) dim = choices.Below(3) == 0 ? 1 : dim == 1 ? choices.Size() : dim;
    return test.AddInput(choices.Below(4) == 0 ? program::kTypes[choices.Below(8)].type : Type::kF32, own);
  };
  const size_t rank = dims.size();
  if (info.op == Op::kConst) {
    instruction = {.op = Op::kConst, .constant = static_cast<float>(choices.Integer())};
  } else if (info.op == Op::kTranspose) {
    for (size_t axis = 0; axis < rank; ++axis)
      integers.insert(integers.begin() + choices.Below(axis + 1), axis);
  } else if (info.op == Op::kReshape || info.op == Op::kExpand) {
    integers = choices.Shape();
    if (info.op == Op::kExpand) integers.resize(integers.size() / 2 + rank, 1);
    if (info.op == Op::kReshape) integers.insert(integers.begin() + choices.Below(integers.size() + 1), -1);
  } else if (info.op == Op::kReshapeTo || info.op == Op::kExpandTo) {
    instruction.operands.push_back(test.AddInput(Type::kShape, {choices.Integer(), choices.Integer()}));
  } else if (info.op == Op::kGather) {
    instruction.operands = {test.AddInput(Type::kF32, choices.Shape()),
                            test.AddInput(Type::kI64, choices.Shape())};
  } else if ((info.op == Op::kMatMul || info.op == Op::kMatMulBF16) && rank >= 2 && choices.Below(4) > 0) {
    dims[rank - 2] = std::exchange(dims.back(), choices.Size());
    instruction.operands.push_back(test.AddInput(Type::kF32, dims));
  } else if (info.op == Op::kMatMulPacked && rank >= 2) {
    integers = {choices.Size()};
    const Type type = program::kTypes[choices.Below(3)].type;
    instruction.operands.push_back(test.AddInput(
        type, program::Panels{type, dims.back(), std::min(integers[0], INT64_MAX / 2)}.Shape()));
  }
  const int operands = info.operands == program::kMany ? 1 + choices.Below(3) : info.operands;
  while (std::ssize(instruction.operands) < operands) instruction.operands.push_back(other());
  const bool takes_axes = info.integers == program::kMany && integers.empty();
  const int count = takes_axes ? 1 + choices.Below(3) / 2 : info.integers;
  while (std::ssize(integers) < count)
    integers.push_back(integers.empty() || takes_axes ? choices.Below(rank + 1) - 1 : choices.Integer());
  test.program.Add(std::move(instruction));
}

Case Choose(Choices& choices) {
  Case test;
  test.program.outputs = {{test.AddInput(Type::kF32, choices.Shape()), Type::kF32}};
  std::vector<Dims> shapes = InferShapes(test.program, test.inputs);
  while (!choices.empty() && shapes.size() < 64) {
    Case longer = test;
    const int last = static_cast<int>(shapes.size()) - 1;
    const int x = choices.Below(4) == 0 ? choices.Below(shapes.size()) : last;
    Extend(longer, x, shapes[x], choices);
    std::vector<program::Output>& outputs = longer.program.outputs;
    if (choices.Below(8) == 7) outputs.push_back({last, program::kTypes[choices.Below(4)].type});
    outputs[0].value = static_cast<int>(longer.program.instructions.size()) - 1;
    try {
      Validate(longer.program);
      shapes = InferShapes(longer.program, longer.inputs);
    } catch (const program::Error&) {
      continue;
    }
    test = std::move(longer);
  }
  return test;
}

// Every block has its exact size, so that AddressSanitizer sees the first byte past it.
class FillingHost final : public Host {
 public:
  explicit FillingHost(bool second) : second_(second) {}

  void ParallelFor(size_t count, void (*task)(void*, size_t), void* context) override {
    for (size_t i = 0; i < count; ++i) task(context, second_ ? count - 1 - i : i);
  }
  void* Allocate(size_t bytes) override { return blocks_.emplace_back(bytes, second_ ? 0x7F : 0xC1).data(); }
  void Free(void* /*block*/) override {}

 private:
  bool second_;
  std::vector<std::vector<uint8_t>> blocks_;
};

void* MakeInput(Host& host, Type type, int64_t bytes) {
  auto* data = static_cast<uint8_t*>(host.Allocate(bytes));
  const int width = Info(type).bytes;
  for (int64_t i = 0; i < bytes / width; ++i) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(i * 37 % 101) / 32 - 1.5f);
    const uint64_t element = type == Type::kF32 ? bits : width == 2 ? bits >> 16 : i % 3 % 2;
    std::memcpy(data + i * width, &element, width);
  }
  return data;
}

std::vector<std::string> Results(const Kernel& kernel, const Plan& plan, bool second) {
  FillingHost host(second);
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  inputs.reserve(plan.input_bytes.size());
  outputs.reserve(plan.output_bytes.size());
  for (const Type type : kernel.input_types())
    inputs.push_back(MakeInput(host, type, plan.input_bytes[inputs.size()]));
  for (const int64_t bytes : plan.output_bytes) outputs.push_back(host.Allocate(bytes));
  if (second && !inputs.empty() && plan.input_bytes[0] == plan.output_bytes[0])
    outputs[0] = const_cast<void*>(inputs[0]);
  Run(plan, inputs, outputs, host);
  std::vector<std::string> results;
  results.reserve(outputs.size());
  for (const void* output : outputs)
    results.emplace_back(static_cast<const char*>(output), plan.output_bytes[results.size()]);
  return results;
}

void Try(const Case& test, int cores, const Machine& machine) {
  const std::string text = Print(test.program);
  if (Print(program::Parse(text)) != text || Formula(test.program).empty() || Kind(test.program).empty())
    std::abort();
  Kernel kernel(test.program, machine.WithThreads(cores));
  Dims shapes;
  for (const Dims& dims : test.inputs) {
    shapes.push_back(std::ssize(dims));
    shapes.insert(shapes.end(), dims.begin(), dims.end());
  }
  if (std::getenv("ONNX_FUSE_VERBOSE") != nullptr) {
    std::cerr << text << machine.name << ", " << cores << " cores, shapes";
    for (const int64_t number : shapes) std::cerr << ' ' << number;
    std::cerr << '\n';
  }
  const std::shared_ptr<const Plan> plan = kernel.PlanFor(shapes);
  for (const Dims& dims : InferShapes(test.program, test.inputs)) {
    if (program::ElementCount(dims) > kMostElementsRun) return;
  }
  if (Results(kernel, *plan, false) == Results(kernel, *plan, true)) return;
  std::cerr << "two runs differ:\n" << text;
  std::abort();
}

void Fuzz(std::string_view bytes) {
  const bool is_text = bytes.starts_with("onnx-fuse");
  const size_t text_size = is_text ? std::min(bytes.find('\0'), bytes.size()) : 0;
  Choices choices(bytes.substr(text_size));
  const int cores = 1 << choices.Below(7);
  const Machine& machine = SupportedMachines()[choices.Below(SupportedMachines().size())];
  Case test = is_text ? Case{program::Parse(bytes.substr(0, text_size))} : Choose(choices);
  while (test.inputs.size() < test.program.InputTypes().size()) test.inputs.push_back(choices.Shape());
  Try(test, cores, machine);
}

}  // namespace
}  // namespace onnx_fuse::engine

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    onnx_fuse::engine::Fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const onnx_fuse::program::Error&) {
    return 0;
  }
  return 0;
}
