#ifndef ONNX_FUSE_DIM_H_
#define ONNX_FUSE_DIM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnx_fuse {

// An integer known exactly or by a formula: a polynomial over symbols, such as 12*batch or past+1.
// `a == b` means provably equal. `a != b` only means that no proof was found.
// A formula that overflows or grows too long becomes a new unknown symbol.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)

  static Dim Named(std::string_view name, int instance = 0);  // A size, equal to those with both the same.
  static Dim Unknown();                                       // A size, equal only to its own copies.
  static Dim UnknownInteger();                                // The same, but it may be negative.

  static Dim FloorDiv(const Dim& a, int64_t positive);
  static std::optional<Dim> ExactDiv(const Dim& a, const Dim& b);  // Set if b*result == a.
  static Dim Min(const Dim& a, const Dim& b);
  static Dim Max(const Dim& a, const Dim& b);
  static Dim Broadcast(const Dim& a, const Dim& b);  // Given that the two sizes are compatible.

  bool is_constant() const { return formula_ == nullptr; }
  int64_t value() const { return constant_; }  // Needs is_constant().
  bool IsAtLeast(int64_t bound) const;         // Provably, where every size may be 0.
  bool HasUnknown() const;
  std::vector<Dim> NamedSymbols() const;  // With repeats.

  // The value where each named symbol is `symbol(name)`, and each unknown one is `symbol("")`.
  // A double, so that products of sizes cannot overflow.
  double Evaluate(const std::function<int64_t(std::string_view)>& symbol) const;
  std::string ToString() const;  // An unknown symbol is "?".
  size_t Hash() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend bool operator==(const Dim& a, const Dim& b);
  template <typename H>
  friend H AbslHashValue(H state, const Dim& dim) {
    return H::combine(std::move(state), dim.Hash());
  }

 private:
  struct Formula;

  int64_t constant_;
  std::shared_ptr<const Formula> formula_;  // The terms that hold symbols.
};

using Shape = std::vector<Dim>;

Dim Product(std::span<const Dim> dims);
Shape BroadcastShapes(const Shape& a, const Shape& b);
std::optional<std::vector<int64_t>> StaticDims(std::span<const Dim> dims);  // Set if all are constant.
std::string ToString(const Shape& shape);                                   // "[batch,3]"

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_DIM_H_
