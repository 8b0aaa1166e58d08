// Which sizes to try on a model, and in which order.
#ifndef ONNX_FUSE_SRC_INPUTS_SIZES_H_
#define ONNX_FUSE_SRC_INPUTS_SIZES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "src/inputs/roles.h"
#include "src/inputs/shapes.h"

namespace onnx_fuse::inputs {

struct Wish {
  Sizes sizes;
  int64_t round_length;  // For models that downsample, and take only multiples.
};

class SizeGuide {
 public:
  SizeGuide(const Model& model, std::span<const Input> inputs);

  bool takes_images() const { return takes_images_; }
  // Whether only the last axis of float inputs varies, so that a great length is affordable.
  bool takes_signals() const { return takes_signals_; }
  // Whether some output has only a few elements for each item of the batch.
  bool gives_few_values() const;
  // Whether it upsamples to a length that only a run tells, as the vocoder of a speech model does.
  bool has_unbounded_work() const;
  int64_t longest_table() const { return table_lengths_.empty() ? 0 : table_lengths_.back(); }

  // The wish, and then ever safer sizes.
  std::vector<Sizes> Ladder(const Wish& wish) const;
  // Very many lengths, for a model that has refused the ladder.
  std::vector<Sizes> Sweep() const;
  // Lengths that reach the ends of the position tables, as far as that is affordable. The longest is first.
  std::vector<Sizes> ToTableEnds() const;

 private:
  int64_t Stride() const;
  bool IsAffordable(int64_t length) const;

  const Model& model_;
  std::vector<const Shape*> shapes_;  // Of all computed values.
  bool takes_images_;
  bool takes_signals_;
  int64_t stride_;                      // The samples of a signal that make one step of its coarsest tensor.
  std::vector<int64_t> table_lengths_;  // Ascending.
};

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_SIZES_H_
