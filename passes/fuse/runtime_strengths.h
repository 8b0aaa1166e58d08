#ifndef ONNX_FUSE_PASSES_FUSE_RUNTIME_STRENGTHS_H_
#define ONNX_FUSE_PASSES_FUSE_RUNTIME_STRENGTHS_H_

// Half of the cost rule: the nodes that ONNX Runtime merges into a neighbour, which an opaque node would
// prevent.

#include "passes/fuse/candidates.h"

namespace onnx_fuse::fuse {

class RuntimeStrengths {
 public:
  explicit RuntimeStrengths(Candidates& candidates)
      : candidates_(candidates), blocked_(candidates.size()), folded_(candidates.size()) {}

  // Takes each candidate in order. Objects to what belongs with a convolution or a quantized op that stays,
  // and to products too narrow for our kernels.
  void Visit(Candidate& candidate);

 private:
  bool IsMarked(const std::vector<bool>& marks, const Value* value) const;
  bool StaysBlocked(const Candidate& candidate) const;
  bool IsFoldedAtLoad(const Node& node) const;

  Candidates& candidates_;
  std::vector<bool> blocked_;  // By position: ONNX Runtime holds its result in a blocked layout.
  std::vector<bool> folded_;   // It depends on constants alone, and is left unfolded to keep the file small.
};

// Objects to the Transposes that the remaining MatMuls take in.
void LeaveOperandsOfProducts(Candidates& candidates);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_RUNTIME_STRENGTHS_H_
