#ifndef ONNX_FUSE_SRC_ENGINE_LOOPS_EPILOGUE_H_
#define ONNX_FUSE_SRC_ENGINE_LOOPS_EPILOGUE_H_

// Finds the ops after a routine that it can apply itself, while its sums are still in registers.

#include <functional>
#include <span>
#include <vector>

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

struct EpilogueMatch {
  int last;           // The value that the routine then gives.
  Epilogue epilogue;  // Its numbers are still the program's values.
};

class EpilogueFinder {
 public:
  EpilogueFinder(const program::Program& program, std::span<const Dims> shapes);

  // `can_read` says whether a routine can load a value as float32. No op is given to two routines.
  EpilogueMatch Take(int routine, const std::function<bool(int value)>& can_read);

 private:
  const program::Program& program_;
  std::span<const Dims> shapes_;
  std::vector<int> sole_reader_;  // Negative if there is none.
  std::vector<bool> taken_;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_LOOPS_EPILOGUE_H_
