#ifndef ONNX_FUSE_SRC_CHECK_EXECUTION_H_
#define ONNX_FUSE_SRC_CHECK_EXECUTION_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "src/check/subject.h"

namespace onnx_fuse::check {

// One way to run a model. The same inputs always give the same outputs.
class Execution {
 public:
  // `pin_seeds` is set for a model that draws random numbers.
  Execution(const Subject& subject, runner::SessionOptions options, Edit pin_seeds)
      : subject_(&subject), options_(std::move(options)), draws_(pin_seeds != nullptr) {
    if (draws_) edits_.push_back(std::move(pin_seeds));
  }

  const Subject& subject() const { return *subject_; }

  Execution With(Edit edit) const {
    Execution changed(*subject_, options_, nullptr);
    changed.draws_ = draws_;
    changed.edits_ = edits_;
    changed.edits_.push_back(std::move(edit));
    return changed;
  }

  absl::Status Open() {
    if (session_) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(session_, subject_->Open(options_, edits_));
    return absl::OkStatus();
  }

  void Close() { session_.reset(); }

  // `more` is for inputs that an edit has added.
  absl::StatusOr<Outputs> Run(const inputs::Feed& feed, inputs::Feed more = {}) {
    ABSL_RETURN_IF_ERROR(Open());
    more.merge(inputs::FeedFor(subject_->model(), feed));
    absl::StatusOr<Outputs> outputs = check::Run(*session_, more);
    if (draws_) Close();  // Only a new session starts its generators afresh.
    return outputs;
  }

 private:
  const Subject* subject_;
  runner::SessionOptions options_;
  bool draws_;
  std::vector<Edit> edits_;
  std::optional<runner::Session> session_;
};

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_EXECUTION_H_
