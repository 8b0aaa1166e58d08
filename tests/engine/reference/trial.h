#ifndef ONNX_FUSE_TESTS_ENGINE_REFERENCE_TRIAL_H_
#define ONNX_FUSE_TESTS_ENGINE_REFERENCE_TRIAL_H_

// Runs a program on seeded inputs, and holds the engine to the reference.

#include <string>
#include <vector>

#include "src/engine/machine/machine.h"
#include "src/program/shapes.h"

namespace onnx_fuse::engine {

struct Case {
  program::Program program;
  std::vector<program::Dims> inputs;

  int AddInput(program::Type type, program::Dims dims) {
    inputs.push_back(std::move(dims));
    return program.Add({.op = program::Op::kInput, .type = type});
  }
};

struct Verdict {
  std::string fault;     // Empty if all is well.
  int64_t elements = 0;  // Of the outputs.
  int64_t checked = 0;   // Those that the reference knows closely.
};

// The result must be the reference's. It must also be the same bits on one thread as on the machine's,
// whatever the memory held, the order of the tasks, or an output sharing an input's buffer. A case that is
// too large to run is only planned. Throws program::Error if the shapes do not fit the program.
Verdict Try(const Case& test, const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_TESTS_ENGINE_REFERENCE_TRIAL_H_
