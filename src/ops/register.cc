// The library's one entry point: registers the same kernel under every op name of the pool.

#include <algorithm>
#include <array>
#include <string>

#include "src/ops/fused_node.h"

namespace onnx_fuse::ops {
namespace {

// The oldest C API that has all we need. Newer runtimes serve it too.
constexpr uint32_t kApiVersion = 18;

// No exception may cross the C API.
template <typename Body>
OrtStatus* AsStatus(const OrtApi& api, Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return api.CreateStatus(ORT_INVALID_ARGUMENT, (std::string("onnx-fuse: ") + error.what()).c_str());
  }
}

struct NamedOp : OrtCustomOp {
  NamedOp() : OrtCustomOp{} {
    version = kApiVersion;
    GetName = [](const OrtCustomOp* op) { return static_cast<const NamedOp*>(op)->name.c_str(); };
    GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
    // Any number of inputs and outputs, of any types.
    GetInputTypeCount = GetOutputTypeCount = [](const OrtCustomOp*) { return size_t{1}; };
    GetInputType =
        GetOutputType = [](const OrtCustomOp*, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_VARIADIC; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](const OrtCustomOp*) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 0; };
    GetInputMemoryType = [](const OrtCustomOp*, size_t) { return OrtMemTypeDefault; };
    GetStartVersion = GetEndVersion = [](const OrtCustomOp*) { return 1; };
    // The first output may take the first input's memory. Run() copies the input if that would go wrong.
    GetMayInplace = [](int** inputs, int** outputs) {
      static int first = 0;
      *inputs = *outputs = &first;
      return size_t{1};
    };
    ReleaseMayInplace = [](int*, int*) {};
    CreateKernelV2 = [](const OrtCustomOp*, const OrtApi* api, const OrtKernelInfo* info, void** kernel) {
      return AsStatus(*api, [&] { *kernel = new FusedNode(*api, info); });
    };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
      const auto& node = *static_cast<const FusedNode*>(kernel);
      return AsStatus(node.api(), [&] { node.Compute(context); });
    };
    KernelDestroy = [](void* kernel) { delete static_cast<FusedNode*>(kernel); };
  }

  std::string name;
};

// Sessions refer to the domain without owning it, so it lasts as long as the process.
OrtCustomOpDomain* MakeDomain(const OrtApi& api) {
  static auto& ops = *new std::array<NamedOp, program::kRegisteredOpNames>;
  OrtCustomOpDomain* domain = nullptr;
  ThrowIfFailed(api, api.CreateCustomOpDomain(program::kDomain, &domain));
  for (int i = 0; i < program::kRegisteredOpNames; ++i) {
    ops[i].name = program::OpName(i);
    ThrowIfFailed(api, api.CustomOpDomain_Add(domain, &ops[i]));
  }
  return domain;
}

// ONNX Runtime refuses a domain that is added twice, and has no way to ask which ones the options hold.
void AddOnce(const OrtApi& api, OrtSessionOptions* options, OrtCustomOpDomain* domain) {
  constexpr char kMark[] = "onnx_fuse.registered";
  int registered = 0;
  ThrowIfFailed(api, api.HasSessionConfigEntry(options, kMark, &registered));
  if (registered != 0) return;
  ThrowIfFailed(api, api.AddCustomOpDomain(options, domain));
  ThrowIfFailed(api, api.AddSessionConfigEntry(options, kMark, "1"));
}

}  // namespace
}  // namespace onnx_fuse::ops

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  using onnx_fuse::ops::kApiVersion;
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "onnx-fuse needs ONNX Runtime 1.18 or newer");
  return onnx_fuse::ops::AsStatus(*api, [&] {
    static OrtCustomOpDomain* const domain = onnx_fuse::ops::MakeDomain(*api);
    onnx_fuse::ops::AddOnce(*api, options, domain);
  });
}
