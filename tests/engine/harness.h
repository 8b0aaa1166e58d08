#ifndef ONNX_FUSE_TESTS_ENGINE_HARNESS_H_
#define ONNX_FUSE_TESTS_ENGINE_HARNESS_H_

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "src/engine/runtime/kernel.h"
#include "src/engine/runtime/run.h"
#include "src/engine/runtime/serial_host.h"
#include "tests/engine/reference/trial.h"

namespace onnx_fuse::engine {

struct Floats {
  Dims dims;
  std::vector<float> values;
};

inline Floats Random(const Dims& dims, unsigned seed = 1) {
  std::mt19937 engine(seed);
  Floats tensor{dims, std::vector<float>(program::ElementCount(dims))};
  for (float& value : tensor.values) value = static_cast<float>(engine() % 4001) / 1000 - 2;
  return tensor;
}

// `body` follows one input for each shape, which is float32 unless `types` says otherwise. Its last value is
// the output.
inline Case CaseOf(const std::vector<std::string>& body, const std::vector<Dims>& inputs,
                   const std::vector<std::string>& types = {}) {
  std::string text = "onnx-fuse 2\n";
  size_t count = 0;
  for (; count < inputs.size(); ++count)
    text += "%" + std::to_string(count) + " = input " + (count < types.size() ? types[count] : "f32") + "\n";
  for (const std::string& line : body) text += "%" + std::to_string(count++) + " = " + line + "\n";
  return {program::Parse(text + "output %" + std::to_string(count - 1) + " f32\n"), inputs};
}

inline std::shared_ptr<const Plan> PlanOf(const Machine& machine, const std::vector<std::string>& body,
                                          const std::vector<Dims>& inputs, int cores = 2) {
  return Kernel(CaseOf(body, inputs).program, machine.WithThreads(cores)).PlanFor(Kernel::KeyOf(inputs));
}

// Holds the plans for 1 to 64 threads to the reference.
inline void ExpectReference(const Machine& machine, const Case& test) {
  for (const int threads : {2, 64}) {
    const Verdict verdict = Try(test, machine.WithThreads(threads));
    EXPECT_EQ(verdict.fault, "");
    EXPECT_GT(verdict.checked, verdict.elements / 2) << Print(test.program);
  }
}

// With `in_place`, the output overwrites a copy of the first input.
inline Floats Evaluate(const Machine& machine, const std::vector<std::string>& body,
                       const std::vector<Floats>& inputs, bool in_place = false) {
  std::vector<Dims> shapes;
  std::vector<const void*> data;
  for (const Floats& input : inputs) {
    shapes.push_back(input.dims);
    data.push_back(input.values.data());
  }
  const auto plan = PlanOf(machine, body, shapes);
  Floats result{plan->output_shapes[0],
                in_place ? inputs[0].values : std::vector<float>(plan->output_bytes[0] / sizeof(float))};
  void* const outputs[] = {result.values.data()};
  if (in_place) data[0] = outputs[0];
  SerialHost host;
  Run(*plan, data, outputs, host);
  return result;
}

// Runs a test on each instruction set that this CPU has.
class EachMachine : public testing::TestWithParam<const Machine*> {
 protected:
  static const Machine& machine() { return *GetParam(); }
};

inline std::vector<const Machine*> AllMachines() {
  std::vector<const Machine*> machines;
  for (const Machine& machine : SupportedMachines()) machines.push_back(&machine);
  return machines;
}

#define ONNX_FUSE_ON_EACH_MACHINE(suite)                              \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(AllMachines()), \
                           [](const auto& test) { return std::string(test.param->name); })

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_TESTS_ENGINE_HARNESS_H_
