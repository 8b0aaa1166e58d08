// ONNX Runtime's entry point: registers the same kernel under every op name of the pool.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "src/ops/fused_node.h"
#include "src/program/bodiless_name.h"
#include "src/program/integer_names.h"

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

// ONNX Runtime multiplies bytes on Intel's matrix unit, and the kernels do not.
bool RuntimeMultipliesBytesFaster() {
  const char* choice = std::getenv("ONNX_FUSE_INT8");
  if (choice != nullptr && *choice != '\0') {
    if (choice != std::string_view("kernels") && choice != std::string_view("runtime"))
      throw program::Error("ONNX_FUSE_INT8 is '" + std::string(choice) + "'; use kernels or runtime");
    return choice == std::string_view("runtime");
  }
#ifdef __x86_64__
  return __builtin_cpu_supports("amx-int8");
#else
  return false;
#endif
}

// Sessions refer to a domain without owning it, so it lasts as long as the process.
template <bool kWithIntegers>
OrtCustomOpDomain* Domain(const OrtApi& api) {
  static OrtCustomOpDomain* const domain = [&] {
    constexpr int kNames = program::kRegisteredOpNames + (kWithIntegers ? program::kIntegerOpNames : 0);
    static auto& ops = *new std::array<NamedOp, kNames + 1>;
    OrtCustomOpDomain* made = nullptr;
    ThrowIfFailed(api, api.CreateCustomOpDomain(program::kDomain, &made));
    for (int i = 0; i < kNames; ++i) {
      ops[i].name = i < program::kRegisteredOpNames ? program::OpName(i)
                                                    : program::IntegerOpName(i - program::kRegisteredOpNames);
    }
    ops.back().name = program::kBodilessOpName;
    for (const NamedOp& op : ops) ThrowIfFailed(api, api.CustomOpDomain_Add(made, &op));
    return made;
  }();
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
    using namespace onnx_fuse::ops;  // NOLINT(google-build-using-namespace)
    AddOnce(*api, options, RuntimeMultipliesBytesFaster() ? Domain<false>(*api) : Domain<true>(*api));
  });
}
