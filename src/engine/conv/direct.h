#ifndef ONNX_FUSE_SRC_ENGINE_CONV_DIRECT_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_DIRECT_H_

// A convolution as a product: its rows are pixels, and its depth is a run of channels for each tap.

#include "src/engine/conv/image_routine.h"
#include "src/engine/conv/segments.h"
#include "src/engine/product/zero_points.h"

namespace onnx_fuse::engine {

class DirectConv final : public ImageRoutine {
 public:
  DirectConv(const Window& window, const program::Filters& filters, Type input_type, const Machine& machine);

  bool IsPointwise() const;
  std::optional<Preparation> PanelsForGroups() const;

  int64_t Cost(const OwnAxes& extents) const override;
  Objection ObjectTo(const Sharing& sharing) const override;
  OwnAxes ChooseTile(const Sharing& sharing) const override;
  int64_t Unit(int axis) const override;
  int64_t ScratchBytes(const OwnAxes& tile) const override;
  void Run(const Call& call) const override;

  // Computes the segments' pixels in the images from `first_image` on. The scratch must be for a tile that
  // holds as many.
  void RunPart(const Call& call, int64_t first_image, int64_t images, Segment y, Segment x) const;

 private:
  struct Memory;
  struct Source;

  int64_t GroupColumns() const { return filters_.columns / filters_.groups; }
  bool HasUnalignedGroups() const { return filters_.groups > 1 && GroupColumns() % kPanelWidth != 0; }
  program::Panels GroupPanels() const {
    return {filters_.panels.type, filters_.panels.depth, GroupColumns()};
  }
  Weights WeightsAt(const Call& call, int64_t column) const;
  Source CopyWindow(const Source& input, int64_t images, int zero, Segment& y, Segment& x,
                    char* target) const;
  void RunGroup(const Call& call, Source input, int64_t images, Segment y, Segment x, TileProduct product,
                Memory& memory, Destination& to) const;

  Window window_;
  program::Filters filters_;
  Multiplier multiplier_;
  RowConverter converter_;
  bool is_integer_;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_DIRECT_H_
