#include "tests/engine/reference/random_programs.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "src/program/windows.h"

namespace onnx_fuse::engine {
namespace {

using program::Dims;
using program::Instruction;
using program::Op;
using program::Type;

class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  bool empty() const { return next_ >= bytes_.size(); }
  int Below(size_t count) { return empty() ? 0 : static_cast<uint8_t>(bytes_[next_++]) % count; }

  int64_t Size() {
    constexpr int64_t kSizes[] = {1,  1,  2,  2,  3,  3,  4,  4,   5,   6,   8,    12,
                                  16, 17, 24, 32, 49, 64, 96, 128, 130, 256, 1000, 4096};
    constexpr int64_t kExtremes[] = {0, 0, 0, 70000, 1 << 22, int64_t{1} << 31, int64_t{1} << 43, INT64_MAX};
    const int choice = Below(256);
    return choice >= 248 ? kExtremes[choice - 248] : kSizes[choice % std::size(kSizes)];
  }

  int64_t Integer() {
    const int kind = Below(16);
    return kind < 11 ? Below(7) - 2 : kind < 14 ? Size() : kind == 14 ? -Size() : INT64_MIN;
  }

  Dims Shape() {
    Dims dims(Below(5));
    for (int64_t& dim : dims) dim = Size();
    return dims;
  }

 private:
  std::string_view bytes_;
  size_t next_ = 0;
};

int AddConstant(Case& test, float value) { return test.program.Add({.op = Op::kConst, .constant = value}); }

void AddZeroPoints(Case& test, Instruction& product, int64_t columns, Choices& choices) {
  product.integers.push_back(choices.Below(2));
  product.operands.push_back(test.AddInput(product.integers.back() != 0 ? Type::kI8 : Type::kU8, {}));
  product.operands.push_back(choices.Below(2) == 0
                                 ? AddConstant(test, 0)
                                 : test.AddInput(Type::kI8, {choices.Below(2) == 0 ? 1 : columns}));
}

// Gives an op on the image `dims` its integers and its other operands.
void ChooseImageOp(Case& test, Instruction& instruction, const Dims& dims, Choices& choices) {
  const Op op = instruction.op;
  const bool has_height = dims.size() == 4;
  const auto pair = [&](std::initializer_list<int64_t> options) {
    const int64_t width = options.begin()[choices.Below(options.size())];
    const int64_t height = choices.Below(3) > 0 ? width : options.begin()[choices.Below(options.size())];
    return std::array{has_height ? height : *options.begin(), width};
  };
  program::WindowAttributes window{pair({1, 1, 2, 3, 3, 3, 4, 5, 7}), pair({1, 1, 1, 1, 2, 3}),
                                   pair({1, 1, 1, 2, 5}), pair({0, 1, 1, 2, 4}), pair({0, 1, 1, 3})};
  if (choices.Below(4) == 0) window = {};
  if (choices.Below(8) == 0) window.auto_pad = static_cast<program::AutoPad>(choices.Below(3));
  if (op == Op::kPad) {
    instruction.integers = {window.before[0], window.before[1], window.after[0], window.after[1],
                            choices.Below(3)};
    instruction.operands.push_back(AddConstant(test, 0.5f));
  } else if (op == Op::kResize || op == Op::kResizeTo) {
    instruction.integers = {choices.Below(5), choices.Below(4)};
    Dims sizes = {dims[0], dims.back()};
    for (const int64_t quarters : pair({4, 8, 8, 2, 3, 7, 12})) {
      if (op == Op::kResize)
        instruction.operands.push_back(AddConstant(test, static_cast<float>(quarters) / 4));
      sizes.push_back(1 + choices.Below(40));
    }
    sizes.resize(dims.size());
    if (op == Op::kResizeTo) instruction.operands.push_back(test.AddInput(Type::kShape, sizes));
  } else if (op == Op::kMaxPool || op == Op::kAveragePool) {
    instruction.integers = window.Integers({choices.Below(2)});
    if (op == Op::kAveragePool) instruction.integers.push_back(choices.Below(2));
  } else if (ClassOf(op) == program::OpClass::kWindow) {
    instruction.integers = window.Integers();
    instruction.operands.push_back(test.AddInput(Type::kF32, {window.size[0] * window.size[1], dims.back()}));
  } else {
    const int64_t groups = choices.Below(4) == 0 ? std::gcd<int64_t>(dims.back(), 12) : 1;
    const int64_t columns =
        groups * (choices.Below(2) == 0 ? 16 * (1 + choices.Below(5)) : 1 + choices.Below(40));
    const Type type =
        op == Op::kConvInteger ? Type::kI8 : program::kTypes[choices.Below(5) % 3 * choices.Below(2)].type;
    const program::Panels tap{type, std::min<int64_t>(dims.back() / groups, 1 << 30), columns};
    instruction.integers = window.Integers({columns, groups});
    instruction.operands.push_back(test.AddInput(
        type,
        program::Panels{type, window.size[0] * window.size[1] * tap.Steps() * tap.Group(), columns}.Shape()));
    if (op == Op::kConvInteger) AddZeroPoints(test, instruction, columns, choices);
  }
}

// Adds an instruction on `x` that is likely to fit, with any inputs that it needs.
void Extend(Case& test, int x, Dims dims, Choices& choices) {
  const std::span<const program::OpInfo> all = program::kOps;
  const size_t elementwise = program::ElementwiseOps().size();
  const int kind = choices.Below(5);
  const program::OpInfo& info = kind == 4   ? Info(choices.Below(2) == 0 ? Op::kConv : Op::kRelu)
                                : kind == 0 ? all[choices.Below(elementwise)]
                                : kind == 1
                                    ? all[1 + choices.Below(4)]
                                    : all[elementwise + 1 + choices.Below(all.size() - elementwise - 1)];
  Instruction instruction{info.op, {x}};
  std::vector<int64_t>& integers = instruction.integers;
  const auto other = [&] {
    if (choices.Below(2) == 0) return choices.Below(test.program.instructions.size());
    Dims own = dims;
    for (int64_t& dim : own) dim = choices.Below(3) == 0 ? 1 : dim == 1 ? choices.Size() : dim;
    return test.AddInput(choices.Below(4) == 0 ? program::kTypes[choices.Below(8)].type : Type::kF32, own);
  };
  const size_t rank = dims.size();
  if (info.op == Op::kConst) {
    instruction = {.op = Op::kConst, .constant = static_cast<float>(choices.Integer())};
  } else if (info.op == Op::kTranspose) {
    for (size_t axis = 0; axis < rank; ++axis)
      integers.insert(integers.begin() + choices.Below(axis + 1), axis);
  } else if (info.op == Op::kReshape || info.op == Op::kExpand) {
    integers = choices.Shape();
    if (info.op == Op::kExpand) integers.resize(integers.size() / 2 + rank, 1);
    if (info.op == Op::kReshape) integers.insert(integers.begin() + choices.Below(integers.size() + 1), -1);
  } else if (info.op == Op::kReshapeTo || info.op == Op::kExpandTo) {
    instruction.operands.push_back(test.AddInput(Type::kShape, {choices.Integer(), choices.Integer()}));
  } else if (info.op == Op::kGather) {
    instruction.operands = {test.AddInput(Type::kF32, choices.Shape()),
                            test.AddInput(Type::kI64, choices.Shape())};
  } else if (info.op == Op::kGatherPacked) {
    integers = {1 + choices.Below(70), 1 + choices.Below(70)};
    const Type type = choices.Below(2) == 0 ? Type::kI8 : program::kTypes[choices.Below(2)].type;
    instruction.operands = {test.AddInput(Type::kI64, choices.Shape()),
                            test.AddInput(type, program::Panels{type, integers[0], integers[1]}.Shape())};
  } else if ((info.op == Op::kMatMul || info.op == Op::kMatMulBF16) && rank >= 2 && choices.Below(4) > 0) {
    dims[rank - 2] = std::exchange(dims.back(), choices.Size());
    instruction.operands.push_back(test.AddInput(Type::kF32, dims));
  } else if (IsImageOp(info.op) && (rank == 3 || rank == 4)) {
    ChooseImageOp(test, instruction, dims, choices);
  } else if ((info.op == Op::kMatMulPacked || info.op == Op::kMatMulInteger) && rank >= 2) {
    integers = {choices.Size()};
    const Type type = info.op == Op::kMatMulInteger ? Type::kI8 : program::kTypes[choices.Below(3)].type;
    instruction.operands.push_back(test.AddInput(
        type,
        program::Panels{type, std::min(dims.back(), INT64_MAX / 2), std::min(integers[0], INT64_MAX / 2)}
            .Shape()));
    if (info.op == Op::kMatMulInteger) AddZeroPoints(test, instruction, integers[0], choices);
  }
  const int operands = info.operands == program::kMany ? 1 + choices.Below(3) : info.operands;
  while (std::ssize(instruction.operands) < operands) instruction.operands.push_back(other());
  const bool takes_axes = info.integers == program::kMany && integers.empty();
  const int count = takes_axes ? 1 + choices.Below(3) / 2 : info.integers;
  while (std::ssize(integers) < count)
    integers.push_back(integers.empty() || takes_axes ? choices.Below(rank + 1) - 1 : choices.Integer());
  test.program.Add(std::move(instruction));
}

Case Choose(Choices& choices) {
  Case test;
  const Dims image = {1 + choices.Below(2), 1 + choices.Below(20), 1 + choices.Below(24),
                      1 + choices.Below(48)};
  test.program.outputs = {
      {test.AddInput(Type::kF32, choices.Below(3) == 0 ? image : choices.Shape()), Type::kF32}};
  std::vector<Dims> shapes = InferShapes(test.program, test.inputs);
  while (!choices.empty() && shapes.size() < 64) {
    Case longer = test;
    const int last = static_cast<int>(shapes.size()) - 1;
    const int x = choices.Below(4) == 0 ? choices.Below(shapes.size()) : last;
    Extend(longer, x, shapes[x], choices);
    std::vector<program::Output>& outputs = longer.program.outputs;
    if (choices.Below(8) == 7) outputs.push_back({last, program::kTypes[choices.Below(6)].type});
    outputs[0].value = static_cast<int>(longer.program.instructions.size()) - 1;
    try {
      Validate(longer.program);
      shapes = InferShapes(longer.program, longer.inputs);
    } catch (const program::Error&) {
      continue;
    }
    test = std::move(longer);
  }
  return test;
}

}  // namespace

Verdict TryBytes(std::string_view bytes) try {
  const bool is_text = bytes.starts_with("onnx-fuse");
  const size_t text_size = is_text ? std::min(bytes.find('\0'), bytes.size()) : 0;
  Choices choices(bytes.substr(text_size));
  Machine machine =
      SupportedMachines()[choices.Below(SupportedMachines().size())].WithThreads(1 << choices.Below(7));
  // Small caches cut small tensors into tiles.
  const int shrink = choices.Below(3) * 2;
  for (int64_t* cache : {&machine.l1_bytes, &machine.l2_bytes}) *cache >>= shrink;
  machine.l3_bytes >>= 2 * shrink;
  Case test = is_text ? Case{program::Parse(bytes.substr(0, text_size))} : Choose(choices);
  while (test.inputs.size() < test.program.InputTypes().size()) test.inputs.push_back(choices.Shape());
  return Try(test, machine);
} catch (const program::Error&) {
  return {};
}

}  // namespace onnx_fuse::engine
