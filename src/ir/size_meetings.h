#ifndef ONNX_FUSE_SRC_IR_SIZE_MEETINGS_H_
#define ONNX_FUSE_SRC_IR_SIZE_MEETINGS_H_

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/dim.h"

namespace onnx_fuse {

// ONNX says that sizes of one name are equal, but runtimes do not enforce it, and many exports call two
// unrelated lengths "sequence". So each axis of an input starts with a symbol of its own, and two of one name
// become one only where an operator that always runs matches them up.
//
// The newest object of this class on a thread collects those meetings from the inference there.
class SizeMeetings {
 public:
  SizeMeetings();
  SizeMeetings(const SizeMeetings&) = delete;
  SizeMeetings& operator=(const SizeMeetings&) = delete;
  ~SizeMeetings();

  // Whether they are the same formula of the same names, but not provably equal.
  static bool AreNamesakes(const Dim& a, const Dim& b);
  // Says that an operator matches these sizes up. Returns whether they are namesakes, which the operator's
  // own result may then take to be equal.
  static bool Note(const Dim& a, const Dim& b);
  // Notes the meetings that both have collected, as the branches of an If do. Neither may still collect.
  static void NoteCommon(const SizeMeetings& a, const SizeMeetings& b);

  void Stop();  // Hands the collecting back.
  bool empty() const { return parents_.empty(); }
  Dim Representative(Dim symbol) const;  // The same for all symbols that have met.

 private:
  SizeMeetings* outer_;
  absl::flat_hash_map<Dim, Dim> parents_;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_SIZE_MEETINGS_H_
