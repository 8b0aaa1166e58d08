#ifndef ONNX_FUSE_FUSE_H_
#define ONNX_FUSE_FUSE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/graph.h"
#include "onnx_fuse/options.h"
#include "onnx_fuse/pass.h"
#include "onnx_fuse/refusal.h"

namespace onnx_fuse {

// A file as it was when it was read.
struct FileStamp {
  std::filesystem::path path;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified = 0;  // In nanoseconds.

  bool operator==(const FileStamp&) const = default;
};

// An optimized model in memory, with all that a report needs. Its weights are views of the input files.
struct FuseResult {
  std::unique_ptr<Model> original;  // As loaded, before any pass.
  std::unique_ptr<Model> model;
  std::vector<PassRecord> passes;
  std::vector<Refusal> refusals;

  std::filesystem::path input;                    // Empty for a model given as bytes.
  std::vector<std::filesystem::path> input_data;  // Its external data files.
  int64_t input_bytes = 0;                        // The size of all these.
  std::vector<FileStamp> input_stamps;            // Of the same files. Save fails if one was rewritten.
};

// Loads and optimizes a .onnx or .onnxtxt file. Writes nothing.
absl::StatusOr<FuseResult> Fuse(const std::filesystem::path& input, const Options& options = {},
                                const Pipeline& pipeline = DefaultPipeline());
// The same for a serialized ModelProto that holds its own weights. `bytes` is needed only during the call.
absl::StatusOr<FuseResult> FuseBytes(std::string_view bytes, const Options& options = {},
                                     const Pipeline& pipeline = DefaultPipeline());

struct SaveOptions {
  // Put the weights in OUTPUT.data. They also go there if the input's were external, or past 2 GiB.
  bool external_data = false;
  // Called with a complete copy of the output in a temporary folder. An error leaves the output as it was.
  std::function<absl::Status(const std::filesystem::path& staged)> check;
  // Called after that, with the bytes written. An error leaves the output as it was.
  std::function<absl::Status(int64_t bytes)> before_commit;
};

// Writes the model atomically, as text if the name ends in .onnxtxt. Returns the bytes written.
absl::StatusOr<int64_t> Save(const FuseResult& result, const std::filesystem::path& output,
                             const SaveOptions& options = {});
// The model as one serialized ModelProto. Fails past 2 GiB.
absl::StatusOr<std::string> Serialize(const Model& model);
// The size of that ModelProto, at any size and without making it.
int64_t SerializedSize(const Model& model);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_FUSE_H_
