#ifndef ONNX_FUSE_SRC_ENGINE_CONV_IMAGE_ROUTINE_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_IMAGE_ROUTINE_H_

// What the routines on images share: their axes, and how they cut them.

#include <string>

#include "src/engine/machine/tuning.h"
#include "src/engine/product/destination.h"
#include "src/program/windows.h"

namespace onnx_fuse::engine {

using program::Image;
using program::Window;
using program::WindowAxis;

// The result's axes, then the input's. An input that is read through a window moves only along the latter.
enum ImageAxis : uint8_t { kBatch, kY, kX, kChannel, kInputY, kInputX, kInputChannel };

class ImageRoutine : public Routine {
 public:
  ImageRoutine(std::string name, bool takes_epilogue, const Machine& machine, bool may_be_fed = false)
      : Routine({.name = std::move(name),
                 .own_axes = 7,
                 .depth_axes = 3,
                 .takes_epilogue = takes_epilogue,
                 .may_be_fed = may_be_fed}),
        tuning_(machine) {}

 protected:
  enum Operand : uint8_t { kResult, kInput, kWeights };

  static int64_t Pixels(const OwnAxes& box) { return box[kBatch] * box[kY] * box[kX]; }
  static Objection ObjectToWholeImages(const Sharing& sharing);
  // A thread that keeps to the same rows from layer to layer finds its input in its own cache. This is its
  // share of the pixels, or all of them if a share would be too few for the weights that it reads.
  static int64_t PixelsOfAThread(const Sharing& sharing);
  // A box of about this many pixels, with whole rows where they fit, and all channels.
  OwnAxes BoxOf(const Sharing& sharing, int64_t pixels) const;

  // Changes the tile a little if that lets the threads finish together.
  OwnAxes Balanced(const Sharing& sharing, OwnAxes tile, int64_t channel_unit) const;

  const Tuning& tuning() const { return tuning_; }

 private:
  Tuning tuning_;
};

// How the routine's input moves with its result.
enum class InputWalk : uint8_t {
  kWindow,       // Any pixel of the same image, and any channel.
  kSameChannel,  // Any pixel of the same image.
  kSamePixel,    // Any channel.
};

// The loop of an op on an image, with the image as its first reading.
RoutineLoop ImageLoop(const Request& request, std::shared_ptr<const Routine> routine, InputWalk walk,
                      Type input_type);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_IMAGE_ROUTINE_H_
