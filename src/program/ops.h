#ifndef ONNX_FUSE_SRC_PROGRAM_OPS_H_
#define ONNX_FUSE_SRC_PROGRAM_OPS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "src/program/elementwise.h"

namespace onnx_fuse::program {

// The ops that are not elementwise: Id, text, class, operands and integers (kMany: any number), and the
// first format that has it, or 0 if only the engine makes it. docs/format.md defines each.
// clang-format off
#define ONNX_FUSE_STRUCTURAL_OPS(X) \
  X(Input,        "input",         kLeaf,      0,     0,     1) \
  X(Const,        "const",         kLeaf,      0,     0,     1) \
  X(Count,        "count",         kLeaf,      1,     kMany, 1) \
  X(Sum,          "sum",           kReduction, 1,     kMany, 1) \
  X(Mean,         "mean",          kReduction, 1,     kMany, 1) \
  X(ReduceMax,    "reduce_max",    kReduction, 1,     kMany, 1) \
  X(ReduceMin,    "reduce_min",    kReduction, 1,     kMany, 1) \
  X(Reshape,      "reshape",       kReshape,   1,     kMany, 1) \
  X(ReshapeTo,    "reshape_to",    kReshape,   2,     1,     1) \
  X(ReshapeLike,  "reshape_like",  kReshape,   2,     0,     1) \
  X(Flatten,      "flatten",       kReshape,   1,     1,     1) \
  X(Squeeze,      "squeeze",       kReshape,   1,     kMany, 1) \
  X(Unsqueeze,    "unsqueeze",     kReshape,   1,     kMany, 1) \
  X(Transpose,    "transpose",     kView,      1,     kMany, 1) \
  X(Slice,        "slice",         kView,      1,     4,     1) \
  X(Expand,       "expand",        kView,      1,     kMany, 1) \
  X(ExpandTo,     "expand_to",     kView,      2,     0,     1) \
  X(Concat,       "concat",        kConcat,    kMany, 1,     1) \
  X(Gather,       "gather",        kGather,    2,     0,     1) \
  X(MatMul,       "matmul",        kMatMul,    2,     0,     1) \
  X(MatMulBF16,   "matmul_bf16",   kMatMul,    2,     0,     1) \
  X(MatMulPacked, "matmul_packed", kMatMul,    2,     1,     1) \
  X(MatMulInteger,      "matmul_integer",      kMatMul, 4, 2,  2) \
  X(Hadamard,           "hadamard",            kRotate, 1, 0,  2) \
  X(Gru,                "gru",                 kRecurrent, 4, 3, 2) \
  X(Lstm,               "lstm",                kRecurrent, 5, 2, 2) \
  X(Conv,               "conv",                kConv,   2, 13, 2) \
  X(ConvTranspose,      "conv_transpose",      kConv,   2, 13, 2) \
  X(ConvInteger,        "conv_integer",        kConv,   4, 14, 2) \
  X(Depthwise,          "depthwise",           kWindow, 2, 11, 2) \
  X(DepthwiseTranspose, "depthwise_transpose", kWindow, 2, 11, 2) \
  X(MaxPool,            "max_pool",            kWindow, 1, 12, 2) \
  X(AveragePool,        "average_pool",        kWindow, 1, 13, 2) \
  X(Pad,                "pad",                 kWindow, 2, 5,  2) \
  X(Resize,             "resize",              kWindow, 3, 2,  2) \
  X(ResizeTo,           "resize_to",           kWindow, 2, 2,  2) \
  X(MatMulBlocked, "matmul_blocked", kMatMul,  kMany, 5, 2) \
  X(GatherBlocked, "gather_blocked", kRoutine, kMany, 4, 2) \
  X(Rotary,        "rotary",         kRoutine, 4,     2, 2) \
  X(Append,        "append",         kRoutine, 4,     0, 2) \
  X(Attention,     "attention",      kRoutine, kMany, 2, 2) \
  X(GatherPacked,  "gather_packed",  kGather,  2,     2, 3) \
  X(Stage,         "stage",          kRoutine, kMany, 1, 0)
// clang-format on

enum class Op : uint8_t {
#define ONNX_FUSE_ENUMERATOR(id, ...) k##id,
  ONNX_FUSE_ELEMENTWISE_OPS(ONNX_FUSE_ENUMERATOR) ONNX_FUSE_STRUCTURAL_OPS(ONNX_FUSE_ENUMERATOR)
#undef ONNX_FUSE_ENUMERATOR
};

enum class OpClass : uint8_t {
  kElementwise,
  kLeaf,
  kReduction,
  kReshape,
  kView,
  kConcat,
  kGather,
  kMatMul,
  kRotate,
  kRecurrent,
  kConv,
  kWindow,
  kRoutine
};

// Which ONNX types an elementwise op may be fused for. Inside a program every value is a float32, and a
// bool is 0 or 1.
enum class Signature : uint8_t {
  kFloat,    // floats to a float
  kCompare,  // numbers to a bool
  kLogic,    // bools to a bool
  kAny,      // passes on values of any type that float32 holds exactly
};

inline constexpr int kMany = -1;
// `hadamard` rotates each block of this many elements along the last axis.
inline constexpr int64_t kHadamardBlock = 64;

struct OpInfo {
  Op op;
  std::string_view text;
  OpClass op_class;
  int operands;
  int integers = 0;
  int format = 1;
  std::string_view onnx_name;
  Signature signature = Signature::kAny;
  int cost = 0;
  std::string_view attributes;
};

inline constexpr OpInfo kOps[] = {
#define ONNX_FUSE_ELEMENTWISE_ROW(id, text, onnx, operands, signature, cost, attributes) \
  {Op::k##id,                                                                            \
   text,                                                                                 \
   OpClass::kElementwise,                                                                \
   operands,                                                                             \
   0,                                                                                    \
   Op::k##id < Op::kToUint8 ? 1 : 2,                                                     \
   onnx,                                                                                 \
   Signature::signature,                                                                 \
   cost,                                                                                 \
   attributes},
#define ONNX_FUSE_STRUCTURAL_ROW(id, text, op_class, operands, integers, format) \
  {Op::k##id, text, OpClass::op_class, operands, integers, format},
    ONNX_FUSE_ELEMENTWISE_OPS(ONNX_FUSE_ELEMENTWISE_ROW) ONNX_FUSE_STRUCTURAL_OPS(ONNX_FUSE_STRUCTURAL_ROW)
#undef ONNX_FUSE_ELEMENTWISE_ROW
#undef ONNX_FUSE_STRUCTURAL_ROW
};

constexpr const OpInfo& Info(Op op) { return kOps[static_cast<int>(op)]; }
constexpr OpClass ClassOf(Op op) { return Info(op).op_class; }
// Whether the op sums products of its first two operands.
constexpr bool IsProduct(Op op) { return ClassOf(op) == OpClass::kMatMul; }
constexpr bool IsImageOp(Op op) { return ClassOf(op) == OpClass::kConv || ClassOf(op) == OpClass::kWindow; }
// Whether it reads its operands many times or out of order, and so has a kernel of its own.
constexpr bool IsRoutine(Op op) { return ClassOf(op) >= OpClass::kGather; }
constexpr std::span<const OpInfo> ElementwiseOps() { return {kOps, static_cast<size_t>(Op::kInput)}; }

// How a tensor is stored. kShape is an int64 vector whose values, not just its size, decide other shapes.
// kLength is one int32 that does.
enum class Type : uint8_t { kF32, kF16, kBF16, kBool, kU8, kI8, kI32, kI64, kShape, kLength };

struct TypeInfo {
  Type type;
  std::string_view text;
  int bytes;
  int onnx_type;      // TensorProto.DataType
  int output_format;  // The first format in which an output may have it, or 0.
};

inline constexpr TypeInfo kTypes[] = {
    {Type::kF32, "f32", 4, 1, 1},       {Type::kF16, "f16", 2, 10, 1}, {Type::kBF16, "bf16", 2, 16, 1},
    {Type::kBool, "bool", 1, 9, 1},     {Type::kU8, "u8", 1, 2, 2},    {Type::kI8, "i8", 1, 3, 2},
    {Type::kI32, "i32", 4, 6, 0},       {Type::kI64, "i64", 8, 7, 0},  {Type::kShape, "shape", 8, 7, 0},
    {Type::kLength, "length", 4, 6, 0},
};

constexpr const TypeInfo& Info(Type type) { return kTypes[static_cast<int>(type)]; }
constexpr bool DecidesShapes(Type type) { return type == Type::kShape || type == Type::kLength; }

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_OPS_H_
