#ifndef ONNX_FUSE_TESTS_ENGINE_REFERENCE_RANDOM_PROGRAMS_H_
#define ONNX_FUSE_TESTS_ENGINE_REFERENCE_RANDOM_PROGRAMS_H_

#include <string_view>

#include "tests/engine/reference/trial.h"

namespace onnx_fuse::engine {

// Bytes that start with "onnx-fuse" are a program's text, a zero byte and the shapes. Any others choose
// instructions, which reaches the planner far more often than changed text does. They also choose the
// instruction set, the caches and 1 to 64 threads. A program that is refused has no fault.
Verdict TryBytes(std::string_view bytes);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_TESTS_ENGINE_REFERENCE_RANDOM_PROGRAMS_H_
