// Which accuracy gates apply to an output, and how a candidate does on them.
#ifndef ONNX_FUSE_SRC_CHECK_GATES_H_
#define ONNX_FUSE_SRC_CHECK_GATES_H_

#include <span>
#include <string>
#include <vector>

#include "onnx_fuse/check.h"
#include "src/check/subject.h"
#include "src/inputs/roles.h"

namespace onnx_fuse::check {

class Gatekeeper {
 public:
  Gatekeeper(const Subject& original, std::vector<Gate> gates);

  // Fails if a gate names none of these outputs.
  absl::Status Validate(const std::vector<std::string>& outputs) const;

  // There are no scores if no gate applies, or the outputs differ in shape or in what is finite.
  std::vector<CheckResult::Score> Measure(const std::string& output, std::span<const inputs::Feed> feeds,
                                          std::span<const Outputs> expected,
                                          std::span<const Outputs> actual) const;

 private:
  std::vector<Gate> GatesFor(const std::string& output, ElementType type) const;
  std::function<bool(int64_t)> Unpadded(const std::string& output, const Tensor& tensor,
                                        const inputs::Feed& feed) const;

  const Model& model_;
  std::vector<Gate> gates_;
  std::vector<inputs::Input> inputs_;
};

// The gate that suits an output, with a limit that a sound 8-bit model keeps.
Gate SuitableGate(const std::string& output, const Tensor& sample);

// "--min-cosine 0.99" or "--max-kl logits=0.01"
std::string FlagFor(const Gate& gate);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_GATES_H_
