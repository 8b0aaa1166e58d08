#ifndef ONNX_FUSE_TESTS_ENGINE_REFERENCE_REFERENCE_H_
#define ONNX_FUSE_TESTS_ENGINE_REFERENCE_REFERENCE_H_

// A plain scalar evaluator of programs, to which the engine's plans are held. It shares only the shapes with
// them. Each number carries a bound on how far a right float32 kernel may be from it, so no test guesses a
// tolerance.

#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "src/program/shapes.h"

namespace onnx_fuse::engine::reference {

using program::Dims;

struct Number {
  double value = 0;
  double error = 0;  // Infinite if nothing can be said, as near a pole or after an overflow.

  bool IsKnown() const { return std::isfinite(error) && std::abs(value) < 1e30; }
  double Largest() const { return std::abs(value) + error; }
};

// A sum in any order, with or without fused multiplications.
class Sum {
 public:
  void Add(const Number& a, const Number& b = {1});
  Number Total() const;

 private:
  Number total_;
  double magnitude_ = 0;
  int64_t terms_ = 0;
};

// What a number may be once it is rounded to this type.
Number RoundedTo(program::Type type, const Number& number);

struct Array {
  Dims dims;
  std::vector<Number> numbers;
};

// Broadcasts, so `at` may have more axes.
const Number& At(const Array& array, const Dims& at);

Array Decode(program::Type type, const Dims& dims, const void* data);

// An instruction, with the values before it.
struct Step {
  const program::Program& program;
  const program::Instruction& instruction;
  std::span<const Array> values;
  const Dims& dims;          // Of its result.
  double largest_input = 0;  // In its first operand.

  const Array& Operand(int index) const { return values[instruction.operands[index]]; }
  // Element [k, column] of packed weights.
  Number Weight(int64_t k, int64_t column) const;
  // Of an integer product: an element of the left operand, or a weight, less its zero point.
  Number LessLeftZero(const Number& number) const;
  Number LessWeightZero(const Number& number, int64_t column) const;
};

// The element of an image op's result at these coordinates.
Number ImageElement(const Step& step, const Dims& at);
// The same for the ops of decoders. `index` is the flat position.
Number DecoderElement(const Step& step, const Dims& at, int64_t index);

// The result of a `gru` or an `lstm`.
Array Recur(const Step& step, std::span<const Dims> shapes);

// The outputs. `inputs` are as InferShapes takes them, and `data` holds their elements.
std::vector<Array> Evaluate(const program::Program& program, std::span<const Dims> inputs,
                            std::span<const void* const> data);

// Describes the first element that is out of bounds, if there is one. Adds the number of elements whose bound
// is within 1% or 0.0025 to `checked`.
std::string Mismatch(const Array& expected, const Array& actual, int64_t& checked);

}  // namespace onnx_fuse::engine::reference

#endif  // ONNX_FUSE_TESTS_ENGINE_REFERENCE_REFERENCE_H_
