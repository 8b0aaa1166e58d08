#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_MEMORY_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_MEMORY_H_

// When buffers are in use, and what that allows them to share.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "src/engine/schedule/group.h"

namespace onnx_fuse::engine {

// When a buffer is in use, counted in loops in running order.
struct Life {
  int first = -1;
  int last = -1;
  int first_group = -1;
  int last_group = -1;
};

std::vector<Life> FindLives(const Loops& loops, std::span<const Group> groups);

// True if each element of the input is last read no later than the step that overwrites it.
bool MayAlias(const Loops& loops, std::span<const Group> groups, std::span<const Life> lives, int input,
              int output);

// Hands out byte ranges, and takes back those whose last user has run.
class Arena {
 public:
  int64_t Take(int64_t bytes, int now, int until);
  int64_t size() const { return size_; }

 private:
  struct Range {
    int64_t start;
    int64_t end;
    int until;
  };
  std::vector<Range> taken_;  // In address order.
  int64_t size_ = 0;
};

// The same element's position in a buffer that holds only one tile: each shared axis shrinks to the tile's
// size.
class TileLayout {
 public:
  TileLayout(const Group& group, size_t member, const Access& access);

  int64_t Shrink(int64_t position) const;
  int64_t Elements(int64_t whole) const;

 private:
  std::vector<std::array<int64_t, 3>> digits_;
  int64_t row_ = 1;
  int64_t padded_row_ = 1;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_MEMORY_H_
