#ifndef ONNX_FUSE_SRC_CHECK_SUBJECT_H_
#define ONNX_FUSE_SRC_CHECK_SUBJECT_H_

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "src/check/scratch.h"
#include "src/check/traits.h"
#include "src/inputs/feed.h"
#include "src/io/load.h"
#include "src/runner/runtime.h"

namespace onnx_fuse::check {

// A change to a model that holds for one session.
using Edit = std::function<absl::Status(ModelFile&)>;

// A model under test: its file, and the graph read from it.
class Subject {
 public:
  // Fails with DataLoss if the file holds a model whose graph is broken.
  static absl::StatusOr<Subject> Load(const std::filesystem::path& path, const runner::Runtime& runtime);

  // A lasting change. `edit` sees the names and the order of model().
  absl::StatusOr<Subject> Edited(const Edit& edit) const;

  const std::filesystem::path& path() const { return path_; }
  const Model& model() const { return *model_; }
  // With its functions inlined, and so with standard operators in place of fused nodes.
  const Model& expanded() const { return *expanded_; }
  const ModelTraits& traits() const { return *traits_; }
  int64_t bytes() const { return file_.bytes; }
  bool has_fused_nodes() const;

  // The verdict of ONNX's checker.
  absl::Status Validate() const;

  // ONNX Runtime reads the file itself where it can, so that a fault in our reader hides nothing.
  absl::StatusOr<runner::RemoteSession> Open(const runner::SessionOptions& options,
                                             const std::vector<Edit>& edits = {}) const;

 private:
  static absl::StatusOr<Subject> Make(const std::filesystem::path& path, ModelFile file,
                                      const runner::Runtime& runtime);

  std::filesystem::path path_;
  bool is_edited_ = false;
  ModelFile file_;
  runner::Runtime runtime_;
  std::shared_ptr<const Model> model_;
  std::shared_ptr<const Model> expanded_;
  std::unique_ptr<ModelTraits> traits_;
  mutable Variants variants_;
};

absl::StatusOr<std::unique_ptr<Model>> ImportExpanded(const ModelFile& file);

// The ops library if the model needs it, and otherwise no path.
absl::StatusOr<std::filesystem::path> LibraryFor(const Subject& subject,
                                                 const std::filesystem::path& library);

using inputs::Outputs;
using Runs = std::vector<Outputs>;  // For each case.

// The part of a feed that the model has inputs for, since dropping outputs can cost it some.
std::vector<runner::Input> ArgumentsFor(const Model& model, const inputs::Feed& feed,
                                        const std::vector<std::string>& further_inputs = {});
absl::StatusOr<Outputs> Run(runner::RemoteSession& session, const std::vector<runner::Input>& arguments);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_SUBJECT_H_
