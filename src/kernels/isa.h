#ifndef ONNX_FUSE_SRC_KERNELS_ISA_H_
#define ONNX_FUSE_SRC_KERNELS_ISA_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "src/kernels/prefetcher.h"
#include "src/kernels/step.h"

namespace onnx_fuse::kernels {

// In order of speed. kBaseline is SSE2 on x86-64 and NEON on AArch64.
enum class Target : uint8_t { kBaseline, kAvx2, kAvx512, kAvx512BFloat16 };

struct Interpreter {
  int lanes;
  Handler (*select)(const StepKind& kind, const Place& first);
  void (*run_block)(const BlockCode& code, char* const* bases, int64_t first_row, int64_t end_row,
                    int64_t columns, Prefetcher& prefetcher);
  void (*finish_streaming)();
};

// c = a × b for one tile. Strides count elements.
struct Product {
  enum class Weights : uint8_t { kRows, kRoundableRows, kPanels, kFloat16Panels, kBFloat16Panels };

  Weights weights;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const void* a;  // bfloat16 beside bfloat16 panels, else float32.
  int64_t a_row_stride;
  const void* b;
  int64_t b_row_stride;  // Of rows.
  float* c;
  int64_t c_row_stride;
};
// Fetches `lines` cache lines through the prefetcher on the way.
using Multiply = void (*)(Product product, Prefetcher& prefetcher, int64_t lines);

Interpreter InterpreterFor(Target target);
Multiply MultiplyFor(Target target);

// The kernels for one instruction set.
struct Isa {
  std::string_view name;
  Interpreter interpreter;
  Multiply multiply;
};

// Those that this CPU runs, slowest first.
std::span<const Isa> SupportedIsas();

// The fastest one, held down to ONNX_FUSE_ISA if that is set. Throws program::Error for an unknown name.
const Isa& DefaultIsa();

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_ISA_H_
