#ifndef ONNX_FUSE_SRC_CHECK_SUBJECT_H_
#define ONNX_FUSE_SRC_CHECK_SUBJECT_H_

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "src/inputs/feed.h"
#include "src/io/load.h"
#include "src/io/staging.h"
#include "src/runner/session.h"

namespace onnx_fuse::check {

// A change to a model that holds for one session.
using Edit = std::function<void(ModelFile&)>;

// A model under test: its file, and the graph read from it.
class Subject {
 public:
  // Fails with DataLoss if the file holds a model whose graph is broken.
  static absl::StatusOr<Subject> Load(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  const Model& model() const { return *model_; }
  bool has_fused_nodes() const;

  // The verdict of ONNX's checker.
  absl::Status Validate() const;

  // ONNX Runtime reads the file itself where it can, so that a fault in our reader hides nothing.
  absl::StatusOr<runner::Session> Open(const runner::SessionOptions& options,
                                       const std::vector<Edit>& edits = {}) const;

 private:
  std::filesystem::path path_;
  ModelFile file_;
  std::unique_ptr<Model> model_;
};

// The ops library if the model needs it, and otherwise no path.
absl::StatusOr<std::filesystem::path> LibraryFor(const Subject& subject,
                                                 const std::filesystem::path& library);

// The tensors of each output, by name.
using Outputs = std::map<std::string, std::vector<Tensor>>;

std::vector<runner::Input> ToRunnerInputs(const inputs::Feed& feed);
absl::StatusOr<Outputs> Run(runner::Session& session, const inputs::Feed& feed);

// A folder under the system's temporary one, which goes with the object or on Ctrl-C.
class ScratchFolder {
 public:
  absl::StatusOr<std::filesystem::path> Make();

 private:
  std::unique_ptr<Staging> staging_;
};

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_SUBJECT_H_
