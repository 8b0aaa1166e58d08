#include "tests/engine/reference/trial.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <random>

#include "src/engine/runtime/kernel.h"
#include "src/engine/runtime/run.h"
#include "src/program/windows.h"
#include "tests/engine/reference/reference.h"

namespace onnx_fuse::engine {
namespace {

constexpr int64_t kMostElementsRun = 1 << 18;
constexpr double kMostProductsRun = 1 << 24;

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

// Multiples of 1/32 between -1.6 and 1.6, which every float type holds, any bytes, and indices of 0 and 1.
uint64_t RandomElement(Type type, std::minstd_rand& random) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(random() % 101) / 32 - 1.5625f);
  if (type == Type::kF32) return bits;
  if (type == Type::kBF16) return bits >> 16;
  if (type == Type::kF16)
    return bits == 0 ? 0 : (bits >> 16 & 0x8000) | (((bits & 0x7FFFFFFF) >> 13) - (112 << 10));
  // Mostly small, as weights are, so that kernels meet vectors that can saturate and vectors that cannot.
  if (type == Type::kI8 && random() % 4 != 0) return random() % 81 - 40;
  return type == Type::kU8 || type == Type::kI8 ? random() >> 8 : random() % 3 % 2;
}

// A packed weight is padded with zeros in depth.
void ClearPadding(const Case& test, std::span<const Dims> shapes, std::span<const void* const> inputs) {
  for (const program::Instruction& product : test.program.instructions) {
    const bool is_conv = ClassOf(product.op) == program::OpClass::kConv;
    if (!is_conv && product.op != Op::kMatMulInteger) continue;
    const auto& all = test.program.instructions;
    const int weights = product.operands[1];
    const int64_t channels = shapes[product.operands[0]].back() /
                             (is_conv ? product.integers[program::WindowAttributes::kCount + 1] : 1);
    const program::Panels tap{all[weights].type, channels, 1};
    auto* data = static_cast<char*>(const_cast<void*>(inputs[std::count_if(
        all.begin(), all.begin() + weights, [](const auto& i) { return i.op == Op::kInput; })]));
    for (int64_t i = 0; i < program::ElementCount(shapes[weights]); ++i) {
      const int64_t k = i / tap.Group() / program::kPanelWidth % tap.Steps() * tap.Group() + i % tap.Group();
      if (k >= channels) std::memset(data + i * Info(tap.type).bytes, 0, Info(tap.type).bytes);
    }
  }
}

std::vector<const void*> MakeInputs(const Case& test, std::span<const Dims> shapes, const Plan& plan,
                                    Host& host) {
  std::minstd_rand random;
  std::vector<const void*> inputs;
  for (const Type type : test.program.InputTypes()) {
    const int64_t bytes = plan.input_bytes[inputs.size()];
    auto* data = static_cast<char*>(host.Allocate(bytes));
    for (int64_t at = 0; at < bytes; at += Info(type).bytes) {
      const uint64_t element = RandomElement(type, random);
      std::memcpy(data + at, &element, Info(type).bytes);
    }
    inputs.push_back(data);
  }
  ClearPadding(test, shapes, inputs);
  return inputs;
}

std::vector<std::string> Results(const Case& test, std::span<const Dims> shapes, const Plan& plan,
                                 bool second) {
  FillingHost host(second);
  const std::vector<const void*> inputs = MakeInputs(test, shapes, plan, host);
  std::vector<void*> outputs;
  outputs.reserve(plan.output_bytes.size());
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

bool IsTooLarge(const Case& test, std::span<const Dims> shapes) {
  for (size_t value = 0; value < shapes.size(); ++value) {
    const program::Instruction& instruction = test.program.instructions[value];
    if (instruction.op == Op::kInput && DecidesShapes(instruction.type)) continue;
    auto work = static_cast<double>(program::ElementCount(shapes[value]));
    if (work > kMostElementsRun) return true;
    if (IsProduct(instruction.op) || ClassOf(instruction.op) == program::OpClass::kConv)
      work *= static_cast<double>(shapes[instruction.operands[0]].back());
    if (IsImageOp(instruction.op) && instruction.integers.size() >= program::WindowAttributes::kCount)
      work *= static_cast<double>(instruction.integers[0] * instruction.integers[1]);
    if (work > kMostProductsRun) return true;
  }
  return false;
}

Verdict Judge(const Case& test, const Machine& machine) {
  const std::string text = Print(test.program);
  if (Print(program::Parse(text)) != text || Formula(test.program).empty() || Kind(test.program).empty())
    return {"the program does not survive printing"};
  Kernel kernel(test.program, machine);
  const Dims key = Kernel::KeyOf(test.inputs);
  const std::shared_ptr<const Plan> plan = kernel.PlanFor(key);
  const std::vector<Dims> shapes = InferShapes(test.program, test.inputs);
  if (IsTooLarge(test, shapes)) return {};
  const std::vector<std::string> results = Results(test, shapes, *plan, false);
  FillingHost host(false);
  const std::vector<reference::Array> expected =
      reference::Evaluate(test.program, test.inputs, MakeInputs(test, shapes, *plan, host));
  const std::vector<std::string> alone = Results(test, shapes, *kernel.PlanFor(key, 1), true);
  Verdict verdict;
  for (size_t i = 0; i < results.size() && verdict.fault.empty(); ++i) {
    const auto decode = [&](const std::string& bytes) {
      return reference::Decode(test.program.outputs[i].type, plan->output_shapes[i], bytes.data());
    };
    const reference::Array actual = decode(results[i]);
    verdict.elements += std::ssize(actual.numbers);
    verdict.fault = Mismatch(expected[i], actual, verdict.checked);
    // NaNs may differ in sign.
    const auto same = [](const reference::Number& a, const reference::Number& b) {
      return a.value == b.value || (std::isnan(a.value) && std::isnan(b.value));
    };
    if (verdict.fault.empty() && !std::ranges::equal(actual.numbers, decode(alone[i]).numbers, same))
      verdict.fault = "one thread gives other bits";
    if (!verdict.fault.empty())
      verdict.fault = "output " + std::to_string(i) + ": " + verdict.fault + "\n" + Print(*plan);
  }
  return verdict;
}

}  // namespace

Verdict Try(const Case& test, const Machine& machine) {
  std::string text = Print(test.program) + std::string(machine.name) + ", " +
                     std::to_string(machine.threads) + " threads, shapes";
  for (const int64_t number : Kernel::KeyOf(test.inputs)) text += " " + std::to_string(number);
  if (std::getenv("ONNX_FUSE_VERBOSE") != nullptr) std::cerr << text << '\n';
  Verdict verdict = Judge(test, machine);
  if (!verdict.fault.empty()) verdict.fault += text + "\n";
  return verdict;
}

}  // namespace onnx_fuse::engine
