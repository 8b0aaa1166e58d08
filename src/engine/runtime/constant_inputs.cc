#include "src/engine/runtime/constant_inputs.h"

#include "src/engine/loops/hoist.h"
#include "src/engine/loops/normalize.h"
#include "src/engine/runtime/run.h"
#include "src/engine/runtime/serial_host.h"
#include "src/engine/schedule/schedule.h"

namespace onnx_fuse::engine {

std::vector<char> ComputeConstants(program::Program& program,
                                   std::vector<std::optional<ConstantInput>>& inputs,
                                   const Machine& machine) {
  std::vector<std::optional<Dims>> known;
  std::vector<Dims> shapes;
  std::vector<const void*> data;
  for (const std::optional<ConstantInput>& input : inputs) {
    known.push_back(input ? std::optional(input->shape) : std::nullopt);
    shapes.push_back(input ? input->shape : Dims());
    data.push_back(input ? input->data : nullptr);
  }
  std::optional<Hoisted> parts = HoistConstants(program, known);
  if (!parts) return {};
  const Plan plan = MakePlan(Normalize(parts->constants), shapes, machine.WithThreads(1));
  int64_t bytes = kCacheLine;
  for (const int64_t size : plan.output_bytes) bytes += RoundUp(size, kCacheLine);
  std::vector<char> memory(bytes);
  Scratch scratch(AlignedToLine(memory.data()));
  std::vector<void*> results;
  for (size_t i = 0; i < plan.output_bytes.size(); ++i)
    inputs.emplace_back(
        ConstantInput{plan.output_shapes[i], results.emplace_back(scratch.Take<char>(plan.output_bytes[i]))});
  SerialHost host;
  Run(plan, data, results, host);
  program = std::move(parts->rest);
  return memory;
}

}  // namespace onnx_fuse::engine
