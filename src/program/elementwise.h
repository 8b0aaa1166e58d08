#ifndef ONNX_FUSE_SRC_PROGRAM_ELEMENTWISE_H_
#define ONNX_FUSE_SRC_PROGRAM_ELEMENTWISE_H_

// The elementwise ops, one row each. The parser, the planner, the kernels and the tests all read this table.
// Those from ToUint8 on need format 2.
//
//   Id          also names the vector function in src/engine/vector/math-inl.h
//   text        the name in stored programs, which never changes
//   ONNX        the op that maps to it one to one, if any
//   operands    ONNX's inputs, then its attributes
//   types       see Signature
//   cost        roughly the cycles for one vector
//   attributes  ONNX attributes that become constant operands, with their defaults
//
// clang-format off
#define ONNX_FUSE_ELEMENTWISE_OPS(X) \
  X(Copy,            "copy",             "Identity",        1, kAny,      0, "") \
  X(Add,             "add",              "Add",             2, kFloat,    1, "") \
  X(Sub,             "sub",              "Sub",             2, kFloat,    1, "") \
  X(Mul,             "mul",              "Mul",             2, kFloat,    1, "") \
  X(Div,             "div",              "Div",             2, kFloat,    6, "") \
  X(Pow,             "pow",              "Pow",             2, kFloat,   90, "") \
  X(Mod,             "mod",              "Mod",             2, kFloat,  200, "") \
  X(Min,             "min",              "Min",             2, kFloat,    2, "") \
  X(Max,             "max",              "Max",             2, kFloat,    2, "") \
  X(Clip,            "clip",             "Clip",            3, kFloat,    2, "") \
  X(Neg,             "neg",              "Neg",             1, kFloat,    1, "") \
  X(Abs,             "abs",              "Abs",             1, kFloat,    1, "") \
  X(Sign,            "sign",             "Sign",            1, kFloat,    2, "") \
  X(Floor,           "floor",            "Floor",           1, kFloat,    1, "") \
  X(Ceil,            "ceil",             "Ceil",            1, kFloat,    1, "") \
  X(Round,           "round",            "Round",           1, kFloat,    1, "") \
  X(Square,          "square",           "",                1, kFloat,    1, "") \
  X(Sqrt,            "sqrt",             "Sqrt",            1, kFloat,    9, "") \
  X(Reciprocal,      "reciprocal",       "Reciprocal",      1, kFloat,    6, "") \
  X(Exp,             "exp",              "Exp",             1, kFloat,   10, "") \
  X(Log,             "log",              "Log",             1, kFloat,   18, "") \
  X(Sin,             "sin",              "Sin",             1, kFloat,   12, "") \
  X(Cos,             "cos",              "Cos",             1, kFloat,   12, "") \
  X(Tan,             "tan",              "Tan",             1, kFloat,   30, "") \
  X(Asin,            "asin",             "Asin",            1, kFloat,   20, "") \
  X(Acos,            "acos",             "Acos",            1, kFloat,   20, "") \
  X(Atan,            "atan",             "Atan",            1, kFloat,   20, "") \
  X(Sinh,            "sinh",             "Sinh",            1, kFloat,   24, "") \
  X(Cosh,            "cosh",             "Cosh",            1, kFloat,   18, "") \
  X(Tanh,            "tanh",             "Tanh",            1, kFloat,   14, "") \
  X(Asinh,           "asinh",            "Asinh",           1, kFloat,   40, "") \
  X(Acosh,           "acosh",            "Acosh",           1, kFloat,   40, "") \
  X(Atanh,           "atanh",            "Atanh",           1, kFloat,   30, "") \
  X(Erf,             "erf",              "Erf",             1, kFloat,   20, "") \
  X(Relu,            "relu",             "Relu",            1, kFloat,    1, "") \
  X(PRelu,           "prelu",            "PRelu",           2, kFloat,    2, "") \
  X(LeakyRelu,       "leaky_relu",       "LeakyRelu",       2, kFloat,    2, "alpha=0.01") \
  X(ThresholdedRelu, "thresholded_relu", "ThresholdedRelu", 2, kFloat,    2, "alpha=1") \
  X(Elu,             "elu",              "Elu",             2, kFloat,   14, "alpha=1") \
  X(Celu,            "celu",             "Celu",            2, kFloat,   20, "alpha=1") \
  X(Selu,            "selu",             "Selu",            3, kFloat,   14, "alpha=1.67326319 gamma=1.05070102") \
  X(Shrink,          "shrink",           "Shrink",          3, kFloat,    4, "lambd=0.5 bias=0") \
  X(Sigmoid,         "sigmoid",          "Sigmoid",         1, kFloat,   12, "") \
  X(HardSigmoid,     "hard_sigmoid",     "HardSigmoid",     3, kFloat,    3, "alpha=0.2 beta=0.5") \
  X(Swish,           "swish",            "Swish",           2, kFloat,   13, "alpha=1") \
  X(HardSwish,       "hard_swish",       "HardSwish",       1, kFloat,    4, "") \
  X(Softplus,        "softplus",         "Softplus",        1, kFloat,   34, "") \
  X(Softsign,        "softsign",         "Softsign",        1, kFloat,    7, "") \
  X(Mish,            "mish",             "Mish",            1, kFloat,   18, "") \
  X(Gelu,            "gelu",             "Gelu",            1, kFloat,   15, "") \
  X(GeluTanh,        "gelu_tanh",        "",                1, kFloat,   15, "") \
  X(Equal,           "equal",            "Equal",           2, kCompare,  2, "") \
  X(Less,            "less",             "Less",            2, kCompare,  2, "") \
  X(LessOrEqual,     "less_or_equal",    "LessOrEqual",     2, kCompare,  2, "") \
  X(Greater,         "greater",          "Greater",         2, kCompare,  2, "") \
  X(GreaterOrEqual,  "greater_or_equal", "GreaterOrEqual",  2, kCompare,  2, "") \
  X(IsNaN,           "is_nan",           "IsNaN",           1, kCompare,  2, "") \
  X(IsInf,           "is_inf",           "IsInf",           3, kCompare,  3, "detect_negative=1 detect_positive=1") \
  X(Not,             "not",              "Not",             1, kLogic,    1, "") \
  X(And,             "and",              "And",             2, kLogic,    1, "") \
  X(Or,              "or",               "Or",              2, kLogic,    1, "") \
  X(Xor,             "xor",              "Xor",             2, kLogic,    1, "") \
  X(Where,           "where",            "Where",           3, kAny,      2, "") \
  X(ToBool,          "to_bool",          "",                1, kCompare,  2, "") \
  X(ToFloat16,       "to_f16",           "",                1, kFloat,    4, "") \
  X(ToBFloat16,      "to_bf16",          "",                1, kFloat,    4, "") \
  X(ToUint8,         "to_u8",            "",                2, kFloat,    3, "") \
  X(ToInt8,          "to_i8",            "",                2, kFloat,    3, "")
// clang-format on

#endif  // ONNX_FUSE_SRC_PROGRAM_ELEMENTWISE_H_
