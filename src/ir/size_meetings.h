#ifndef ONNX_FUSE_SRC_IR_SIZE_MEETINGS_H_
#define ONNX_FUSE_SRC_IR_SIZE_MEETINGS_H_

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/dim.h"

namespace onnx_fuse {

// ONNX says that sizes of one name are equal, but runtimes do not enforce it, and many exports call two
// unrelated lengths "sequence". So each axis of an input starts with a symbol of its own, and two of one name
// become one only where an operator matches them up.
//
// While an object of this class lives, it collects those meetings from the inference on its thread.
class SizeMeetings {
 public:
  SizeMeetings();
  SizeMeetings(const SizeMeetings&) = delete;
  SizeMeetings& operator=(const SizeMeetings&) = delete;
  ~SizeMeetings();

  // Says that an operator matches these sizes up. Returns true if they are being collected, and are the
  // same formula of the same names.
  static bool Note(const Dim& a, const Dim& b);

  bool empty() const { return parents_.empty(); }
  Dim Representative(Dim symbol) const;  // The same for all symbols that have met.

 private:
  absl::flat_hash_map<Dim, Dim> parents_;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_SIZE_MEETINGS_H_
