#ifndef ONNX_FUSE_SRC_ENGINE_CONV_WINOGRAD_FORMS_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_WINOGRAD_FORMS_H_

// Winograd's F(m, r) gives m outputs of r taps with m + r - 1 multiplications: it evaluates the taps and the
// inputs at that many points, as polynomials, and interpolates.

#include <array>

namespace onnx_fuse::engine {

// The points are 0, then pairs ±p, then infinity if one is left. Pairs halve the work of the transforms.
struct WinogradForm {
  int outputs;
  int taps;
  std::array<double, 3> pairs;

  constexpr int Points() const { return outputs + taps - 1; }
  constexpr int Pairs() const { return (Points() - 1) / 2; }
  constexpr bool HasInfinity() const { return Points() % 2 == 0; }
  constexpr double Point(int i) const { return i == 0 ? 0 : pairs[(i - 1) / 2] * (i % 2 == 1 ? 1 : -1); }

  // The coefficients of Π (z - p²) over all pairs but one.
  constexpr std::array<double, 4> EvenProduct(int without) const {
    std::array<double, 4> product = {1};
    for (int pair = 0; pair < Pairs(); ++pair) {
      for (int i = 3; pair != without && i >= 0; --i)
        product[i] = (i > 0 ? product[i - 1] : 0) - pairs[pair] * pairs[pair] * product[i];
    }
    return product;
  }

  constexpr double Power(int point, int exponent) const {
    double power = 1;
    for (int i = 0; i < exponent; ++i) power *= Point(point);
    return power;
  }

  // A tap's share in the transformed weight at a point.
  constexpr double WeightFactor(int point, int tap) const {
    if (point > 2 * Pairs()) return tap == taps - 1 ? 1 : 0;
    double factor = Power(point, tap);
    for (int other = 0; other <= 2 * Pairs(); ++other)
      factor /= other == point ? 1 : Point(point) - Point(other);
    return factor;
  }
};

// The points keep the error low, and are exact in binary.
inline constexpr WinogradForm kPlain = {1, 1, {}};
inline constexpr WinogradForm kThreeTaps = {4, 3, {0.625, 1.5}};
inline constexpr WinogradForm kFourTaps = {4, 4, {0.5, 1, 1.75}};
inline constexpr WinogradForm kFiveTaps = {4, 5, {0.5, 1, 2}};

// For the height and the width. A form with as many taps as outputs takes a longer window in chunks.
inline constexpr std::array<WinogradForm, 2> kWinogradForms[] = {
    {kThreeTaps, kThreeTaps}, {kPlain, kThreeTaps}, {kPlain, kFourTaps}, {kPlain, kFiveTaps}};

inline constexpr int kMostWinogradPoints = 36;

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_WINOGRAD_FORMS_H_
