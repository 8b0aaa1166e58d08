// A user's custom-op library, in the domain "test": Twice(x) is 2x, and Crash(x) kills the process.
#define ORT_API_MANUAL_INIT
#include <csignal>

#include "onnxruntime_lite_custom_op.h"

namespace {

using Floats = Ort::Custom::Tensor<float>;

void Twice(const Floats& x, Floats& y) {
  float* doubled = y.Allocate(x.Shape());
  for (int64_t i = 0; i < x.NumberOfElement(); ++i) doubled[i] = 2 * x.Data()[i];
}

void Crash(const Floats&, Floats&) { std::raise(SIGSEGV); }

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  static const auto* const domain = [] {
    auto* made = new Ort::CustomOpDomain("test");
    made->Add(Ort::Custom::CreateLiteCustomOp("Twice", "CPUExecutionProvider", Twice));
    made->Add(Ort::Custom::CreateLiteCustomOp("Crash", "CPUExecutionProvider", Crash));
    return made;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, *domain);
}
