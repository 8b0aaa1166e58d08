#ifndef ONNX_FUSE_PASSES_FUSE_BUILDER_H_
#define ONNX_FUSE_PASSES_FUSE_BUILDER_H_

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/graph.h"
#include "onnx_fuse/options.h"
#include "src/program/program.h"

namespace onnx_fuse::fuse {

// How a program stores this element type, if it can read it at all.
std::optional<program::Type> StoredAs(ElementType type);

// What one input of a fused node is made from.
struct Source {
  // A packed weight has its depth before its columns or, if transposed, after them. A stack is of transposed
  // matrices, whose columns follow each other.
  enum class Form : uint8_t { kTensor, kShape, kLength, kPacked, kPackedTransposed, kPackedStack, kInPanels };

  Value* value;
  Form form = Form::kTensor;
  ElementType packed_type = ElementType::kUnknown;
  int64_t groups = 1;  // Of a ConvTranspose, whose groups lie along its depth.
  // For kInPanels, as blocked_weights.h makes them. `value` is `rows`, or a Reshape of it.
  Value* rows = nullptr;
  int64_t columns = 0;
  int64_t word = 0;

  bool is_packed() const { return form >= Form::kPacked; }
  bool operator==(const Source&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Source& source) {
    return H::combine(std::move(state), source.value, source.form);
  }
};

// Writes a program, and keeps track of which of its values each graph value is.
class Builder {
 public:
  explicit Builder(const Options& options) : options_(options) {}

  // A graph value: one that was defined, a scalar constant, or else a new input.
  int Read(Value* value);
  int Input(Source source);
  void Define(const Value* value, int as);
  bool Defines(const Value* value) const { return defined_.contains(value); }

  int Constant(double number);
  int Emit(program::Op op, std::vector<int> operands, std::vector<int64_t> integers = {});
  // a / b, as a product where that is exact, or where b is a norm's square root and so rounded already.
  int Divide(int a, int b);

  const Options& options() const { return options_; }
  // Of the node that is being translated.
  Precision precision() const { return precision_; }
  void set_precision(Precision precision) { precision_ = precision; }
  const program::Program& program() const { return program_; }
  const std::vector<Source>& sources() const { return sources_; }  // One for each kInput, in order.

 private:
  int Add(program::Instruction instruction);

  const Options& options_;
  Precision precision_ = Precision::kFloat32;
  program::Program program_;
  std::vector<bool> follows_reduction_;
  std::vector<Source> sources_;
  absl::flat_hash_map<Source, int> inputs_;
  absl::flat_hash_map<const Value*, int> defined_;
};

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_BUILDER_H_
