#ifndef ONNX_FUSE_SRC_ENGINE_PRODUCT_ROW_CONVERTER_H_
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_ROW_CONVERTER_H_

#include <cstdint>

#include "src/engine/product/micro_kernel.h"

namespace onnx_fuse::engine {

// Strides count bytes.
struct StoredRows {
  const char* start;
  int64_t stride;
  int64_t rows;
  int64_t length;
};

// Brings rows of float32 or of bytes into a micro-kernel's form. `zero` is the byte that stands for 0.
class RowConverter {
 public:
  struct Functions {
    void (*convert)(const StoredRows& rows, int zero, char* target);
    int32_t (*sum)(const char* row, int64_t steps);
  };

  RowConverter(Type stored, const MicroKernel& kernel, const Machine& machine);

  bool ServesAsItIs(int64_t length) const { return keeps_bits_ && length % group_ == 0; }
  int64_t RowBytes(int64_t length) const { return DivideUp(length, group_) * StepBytes(form_); }
  int64_t group() const { return group_; }

  // Writes the rows one after the other, each padded to a whole step.
  void Convert(const StoredRows& rows, int zero, char* target) const;
  void FillWithZero(char* target, int64_t bytes, int zero) const;

  // What a stored integer becomes.
  int32_t Converted(int stored) const { return stored + shift_; }
  // Of converted integers.
  int32_t Sum(const char* row, int64_t steps) const { return functions_.sum(row, steps); }

 private:
  Activations form_;
  int64_t stored_bytes_;
  int64_t group_;
  int shift_;
  bool keeps_bits_;
  Functions functions_;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PRODUCT_ROW_CONVERTER_H_
