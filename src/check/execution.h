#ifndef ONNX_FUSE_SRC_CHECK_EXECUTION_H_
#define ONNX_FUSE_SRC_CHECK_EXECUTION_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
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

  // `new_inputs` are those that the edit adds.
  Execution With(Edit edit, const std::vector<std::string>& new_inputs = {}) const {
    Execution changed = Copy();
    changed.edits_.push_back(std::move(edit));
    changed.new_inputs_.insert(changed.new_inputs_.end(), new_inputs.begin(), new_inputs.end());
    return changed;
  }

  // The same way to run another model, without the edits that were added.
  Execution On(const Subject& subject) const {
    return {subject, options_, draws_ ? edits_.front() : nullptr};
  }

  Execution Optimized() const {
    Execution changed = Copy();
    changed.options_.optimize = true;
    return changed;
  }

  Execution WithoutKernels() const {
    Execution changed = Copy();
    changed.options_.ops_library.clear();
    return changed;
  }

  Execution Profiled(std::filesystem::path trace_prefix, std::filesystem::path optimized_model) const {
    Execution changed = Copy();
    changed.options_.profile_prefix = std::move(trace_prefix);
    changed.options_.optimized_model = std::move(optimized_model);
    return changed;
  }

  // One that has no session yet.
  Execution Copy() const {
    Execution copy(*subject_, options_, nullptr);
    copy.draws_ = draws_;
    copy.edits_ = edits_;
    copy.new_inputs_ = new_inputs_;
    return copy;
  }

  absl::Status Open() {
    if (session_) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(session_, subject_->Open(options_, edits_));
    return absl::OkStatus();
  }

  void Close() { session_.reset(); }

  absl::StatusOr<Outputs> Run(const inputs::Feed& feed) {
    ABSL_RETURN_IF_ERROR(Open());
    absl::StatusOr<Outputs> outputs =
        check::Run(*session_, ArgumentsFor(subject_->model(), feed, new_inputs_));
    // Only a new session starts its generators afresh, and a crash takes the session with it.
    if (draws_ || absl::IsAborted(outputs.status())) Close();
    return outputs;
  }

  // In a session of its own. An error names the case, whose index goes to `failed`.
  absl::StatusOr<Runs> RunAll(const std::vector<inputs::Feed>& feeds,
                              std::optional<size_t>* failed = nullptr) const {
    Execution own = Copy();
    ABSL_RETURN_IF_ERROR(own.Open());
    Runs runs;
    for (const inputs::Feed& feed : feeds) {
      absl::StatusOr<Outputs> outputs = own.Run(feed);
      if (!outputs.ok()) {
        if (failed != nullptr) *failed = runs.size();
        return absl::InvalidArgumentError(
            absl::StrCat("case ", runs.size() + 1, ": ", outputs.status().message()));
      }
      runs.push_back(*std::move(outputs));
    }
    return runs;
  }

  // As runner::Session's.
  absl::StatusOr<std::vector<double>> Time(const inputs::Feed& feed, double seconds) {
    ABSL_RETURN_IF_ERROR(Open());
    return session_->Time(ArgumentsFor(subject_->model(), feed), seconds);
  }
  absl::StatusOr<std::filesystem::path> EndProfiling() { return session_->EndProfiling(); }

 private:
  const Subject* subject_;
  runner::SessionOptions options_;
  bool draws_;
  std::vector<Edit> edits_;
  std::vector<std::string> new_inputs_;
  std::optional<runner::RemoteSession> session_;
};

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_EXECUTION_H_
