#ifndef ONNX_FUSE_PASSES_PRECISION_MATRIX_READERS_H_
#define ONNX_FUSE_PASSES_PRECISION_MATRIX_READERS_H_

#include <optional>
#include <vector>

#include "onnx_fuse/options.h"
#include "onnx_fuse/rewriter.h"

namespace onnx_fuse {

// The nodes that multiply by a float32 matrix, and those that look up its rows.
struct MatrixReaders {
  std::vector<Node*> products;
  std::vector<Node*> lookups;
  bool by_rows = true;  // Whether the vectors that they read are its rows. Otherwise they are its columns.
  int64_t vectors = 0;
  int64_t depth = 0;
  Node* beside = nullptr;  // In the matrix's own graph.
};

// Unset unless all that reads the constant can take it at the options' precision, or it would be stored
// twice.
std::optional<MatrixReaders> FindReaders(const Value& matrix, const Options& options);

// Applies a Gemm's alpha and bias to `y`, which stands for its product.
Value* WithGemmTerms(Rewriter& rewriter, const Node& product, Value* y);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_PRECISION_MATRIX_READERS_H_
