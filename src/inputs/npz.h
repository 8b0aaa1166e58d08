// NumPy's .npz archives.
#ifndef ONNX_FUSE_SRC_INPUTS_NPZ_H_
#define ONNX_FUSE_SRC_INPUTS_NPZ_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "src/inputs/feed.h"

namespace onnx_fuse::inputs {

// Reads what numpy.savez and savez_compressed write, but for pickled objects and records.
absl::StatusOr<Feed> ReadNpz(const std::filesystem::path& file);

// NumPy has no bfloat16, so it is written as float32.
absl::StatusOr<std::string> EncodeNpz(const Feed& feed);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_NPZ_H_
