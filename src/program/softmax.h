#ifndef ONNX_FUSE_SRC_PROGRAM_SOFTMAX_H_
#define ONNX_FUSE_SRC_PROGRAM_SOFTMAX_H_

#include <optional>
#include <vector>

#include "src/program/program.h"

namespace onnx_fuse::program {

// A softmax or its logarithm over one axis, which a program spells out in reductions and elementwise ops.
struct SpelledSoftmax {
  // A value on the way, and how often the softmax itself reads it.
  struct Part {
    int value;
    int reads;
  };

  int input;
  int64_t axis;
  bool is_log;
  std::vector<Part> parts;
};

// With d = x - max(x), finds exp(d) / sum(exp(d)) and d - log(sum(exp(d))) by their last instruction.
std::optional<SpelledSoftmax> MatchSoftmax(const Program& program, const Instruction& last);

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_SOFTMAX_H_
