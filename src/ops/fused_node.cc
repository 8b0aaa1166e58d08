#include "src/ops/fused_node.h"

#include <algorithm>
#include <bit>
#include <string>

#include "src/engine/runtime/run.h"
#include "src/ops/shared_kernels.h"

namespace onnx_fuse::ops {
namespace {

using program::Error;

std::string ProgramText(const OrtApi& api, const OrtKernelInfo* info) {
  size_t size = 0;
  ThrowIfFailed(api, api.KernelInfoGetAttribute_string(info, program::kProgramAttribute, nullptr, &size));
  std::string text(size, '\0');
  ThrowIfFailed(api, api.KernelInfoGetAttribute_string(info, program::kProgramAttribute, text.data(), &size));
  text.pop_back();
  return text;
}

ONNXTensorElementDataType ElementType(const OrtApi& api, const OrtTensorTypeAndShapeInfo* info) {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  if (info != nullptr) ThrowIfFailed(api, api.GetTensorElementType(info, &type));
  return type;
}

// `get` is KernelInfo_GetInputTypeInfo or KernelInfo_GetOutputTypeInfo.
ONNXTensorElementDataType DeclaredType(const OrtApi& api, decltype(OrtApi::KernelInfo_GetInputTypeInfo) get,
                                       const OrtKernelInfo* info, size_t index) {
  OrtTypeInfo* type = nullptr;
  ThrowIfFailed(api, get(info, index, &type));
  const std::unique_ptr<OrtTypeInfo, void (*)(OrtTypeInfo*)> owned(type, api.ReleaseTypeInfo);
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  ThrowIfFailed(api, api.CastTypeInfoToTensorInfo(type, &tensor));
  return ElementType(api, tensor);
}

void CheckType(ONNXTensorElementDataType actual, program::Type type, const char* role, size_t index) {
  if (actual != Info(type).onnx_type) {
    throw Error(role + std::to_string(index) + " is not the " + std::string(Info(type).text) +
                " tensor that the program names");
  }
}

// The node's program, with the types that it will run on. ONNX Runtime retypes a float16 node to float32 if
// its neighbours have no float16 kernels.
program::Program ProgramOf(const OrtApi& api, const OrtKernelInfo* info) {
  program::Program program = program::Parse(ProgramText(api, info));
  size_t inputs = 0;
  size_t outputs = 0;
  ThrowIfFailed(api, api.KernelInfo_GetInputCount(info, &inputs));
  ThrowIfFailed(api, api.KernelInfo_GetOutputCount(info, &outputs));
  if (inputs != program.InputTypes().size() || outputs != program.outputs.size()) {
    throw Error("the node's inputs and outputs do not match its program");
  }
  const auto follow = [](ONNXTensorElementDataType actual, program::Type& type) {
    if (type == program::Type::kF16 && actual == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)
      type = program::Type::kF32;
  };
  size_t input = 0;
  for (program::Instruction& instruction : program.instructions) {
    if (instruction.op != program::Op::kInput) continue;
    follow(DeclaredType(api, api.KernelInfo_GetInputTypeInfo, info, input++), instruction.type);
  }
  // ONNX Runtime sizes an output by the type that the model declares, and the program writes the one it
  // names.
  for (size_t i = 0; i < outputs; ++i) {
    const ONNXTensorElementDataType actual = DeclaredType(api, api.KernelInfo_GetOutputTypeInfo, info, i);
    follow(actual, program.outputs[i].type);
    CheckType(actual, program.outputs[i].type, "output ", i);
  }
  return program;
}

// Each session has a logger of its own, and a kernel is told nothing else about it.
const void* SessionOf(const OrtApi& api, const OrtKernelInfo* info) {
  const OrtLogger* logger = nullptr;
  api.ReleaseStatus(api.KernelInfo_GetLogger(info, &logger));
  return logger;
}

void* Data(const OrtApi& api, const OrtValue* value) {
  void* data = nullptr;
  ThrowIfFailed(api, api.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return data;
}

}  // namespace

FusedNode::FusedNode(const OrtApi& api, const OrtKernelInfo* info)
    : api_(api), census_entry_(SessionOf(api, info)) {
  program::Program program = ProgramOf(api, info);
  for (const program::Type type : program.InputTypes()) {
    const size_t index = constants_.size();
    int is_constant = 0;
    const OrtValue* value = nullptr;
    ThrowIfFailed(api, api.KernelInfoGetConstantInput_tensor(info, index, &is_constant, &value));
    std::optional<engine::ConstantInput>& constant = constants_.emplace_back();
    if (is_constant == 0) continue;
    std::vector<int64_t> counted;
    DescribeInput(index, type, value, counted);
    constant = {{counted.begin() + 1, counted.end()}, Data(api, value)};
  }
  computed_constants_ = ComputeConstants(program, constants_, engine::ThisMachine());
  kernel_ = SharedKernel(program);
  std::vector<bool> are_constant;
  are_constant.reserve(constants_.size());
  for (const auto& constant : constants_) are_constant.push_back(constant.has_value());
  prepared_ = std::make_unique<engine::PreparedInputs>(std::move(are_constant));
  ThrowIfFailed(api, api.KernelInfoGetAllocator(info, OrtMemTypeDefault, &allocator_));
}

FusedNode::~FusedNode() { api_.ReleaseAllocator(allocator_); }

void FusedNode::DescribeInput(size_t index, program::Type type, const OrtValue* value,
                              std::vector<int64_t>& shapes) const {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  if (value != nullptr) ThrowIfFailed(api_, api_.GetTensorTypeAndShape(value, &info));
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, void (*)(OrtTensorTypeAndShapeInfo*)> owned(
      info, api_.ReleaseTensorTypeAndShapeInfo);
  CheckType(ElementType(api_, info), type, "input ", index);
  const bool is_shape = DecidesShapes(type);
  size_t count = 0;
  ThrowIfFailed(
      api_, is_shape ? api_.GetTensorShapeElementCount(info, &count) : api_.GetDimensionsCount(info, &count));
  if (count > program::kMaxRank) throw Error("input " + std::to_string(index) + " has too many dimensions");
  shapes.push_back(static_cast<int64_t>(count));
  shapes.resize(shapes.size() + count);
  int64_t* const numbers = shapes.data() + shapes.size() - count;
  if (type == program::Type::kLength) {
    std::copy_n(static_cast<const int32_t*>(Data(api_, value)), count, numbers);
  } else if (is_shape) {
    std::copy_n(static_cast<const int64_t*>(Data(api_, value)), count, numbers);
  } else {
    ThrowIfFailed(api_, api_.GetDimensions(info, numbers, count));
  }
}

void FusedNode::Compute(OrtKernelContext* context) const {
  struct Lists {
    std::vector<int64_t> shapes;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
  };
  // Taken rather than shared, in case a host's thread pool runs another node while this one waits.
  thread_local Lists spare;
  Lists lists = std::move(spare);
  auto& [shapes, inputs, outputs] = lists;
  shapes.clear();
  inputs.clear();
  outputs.clear();

  for (size_t i = 0; i < constants_.size(); ++i) {
    if (const std::optional<engine::ConstantInput>& constant = constants_[i]) {
      shapes.push_back(std::ssize(constant->shape));
      shapes.insert(shapes.end(), constant->shape.begin(), constant->shape.end());
      inputs.push_back(constant->data);
      continue;
    }
    const OrtValue* value = nullptr;
    ThrowIfFailed(api_, api_.KernelContext_GetInput(context, i, &value));
    DescribeInput(i, kernel_->input_types()[i], value, shapes);
    inputs.push_back(Data(api_, value));
  }
  // Rounded up, so that a count that creeps up makes few plans.
  const int seen = threads_seen_;
  const std::shared_ptr<const engine::Plan> plan =
      seen == 0 ? kernel_->PlanFor(shapes)
                : kernel_->PlanFor(shapes, static_cast<int>(std::bit_ceil<unsigned>(seen)));
  for (const program::Dims& dims : plan->output_shapes) {
    OrtValue* value = nullptr;
    ThrowIfFailed(api_,
                  api_.KernelContext_GetOutput(context, outputs.size(), dims.data(), dims.size(), &value));
    if (value == nullptr) throw Error("the node leaves out an output of its program");
    outputs.push_back(Data(api_, value));
  }
  SessionHost host(api_, context, allocator_, threads_seen_);
  Run(*plan, inputs, outputs, host, prepared_.get());
  spare = std::move(lists);
}

}  // namespace onnx_fuse::ops
