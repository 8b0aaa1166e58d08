#include "tests/differential/draft.h"

#include <utility>

namespace onnx_fuse::differential {
namespace {

Array Stored(Type type, Array data) {
  if (!IsFloat(type)) return data;
  return Map(std::move(data), [type](const Range& x) {
    if (x.nan) return x;
    const auto number = static_cast<float>(x.low);
    return Range::Of(type == Type::kF16 ? static_cast<float>(static_cast<_Float16>(number)) : number);
  });
}

}  // namespace

Draft::Draft(uint64_t seed, int opset, bool bfloat16_products)
    : opset(opset),
      bfloat16_products(bfloat16_products),
      scopes(1),
      random_(seed),
      prefix_("g" + std::to_string(seed) + "_"),
      dynamic_(Chance(50)),
      has_special_values_(Chance(15)),
      has_empty_tensors_(Chance(4)) {
  // The kernels tile from 4,096 elements on, and use threads from about 30,000.
  const int64_t size_class = Between(0, 99);
  budget = size_class < 70   ? Between(20, 600)
           : size_class < 96 ? Between(600, 12'000)
                             : Between(30'000, 250'000);
}

Dims Draft::Shuffled(Dims numbers) {
  for (int64_t i = std::ssize(numbers) - 1; i > 0; --i) std::swap(numbers[i], numbers[Between(0, i)]);
  return numbers;
}

int64_t Draft::Size(int64_t most) {
  if (has_empty_tensors_ && Chance(15)) return 0;
  if (most <= 1 || Chance(10)) return 1;
  if (Chance(35)) return Between(2, std::min<int64_t>(most, 6));
  if (Chance(40)) return Between(2, most);
  const int64_t edge = OneOf({8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 1024}) + OneOf({-1, 0, 0, 0, 1});
  return edge <= most ? edge : Between(2, most);
}

Dims Draft::Shape(int rank, int64_t most_elements) {
  Dims dims;
  for (int axis = 1; axis <= rank; ++axis) {
    dims.push_back(axis < rank || most_elements < 4 ? Size(most_elements / 2)
                                                    : Between(most_elements / 2, most_elements));
    if (dims.back() > 32 && Chance(40)) dims.back() -= dims.back() % OneOf({4, 12, 16});
    most_elements /= std::max<int64_t>(dims.back(), 1);
  }
  return Shuffled(dims);
}

double Draft::Number(Type type, double scale) {
  const bool special = has_special_values_ && Chance(3);
  if (type == Type::kBool) return Chance(60) ? 1 : 0;
  if (type == Type::kU8) return static_cast<double>(Between(0, 255));
  if (type == Type::kI8) return static_cast<double>(Between(-128, 127));
  // float32 does not tell 2²⁴ from 2²⁴ + 1.
  if (!IsFloat(type)) return static_cast<double>(Between(-3, 3) + (Chance(10) ? 1 << 24 : 0));
  if (special)
    return OneOf({0.0, -0.0, 1.0, -1.0, 0.5, kInfinity, -kInfinity, kNaN, 100.0, -100.0, 4e4, 1e-12, 1e15});
  return (static_cast<double>(random_() >> 40) * 0x1p-23 - 1) * scale;
}

Array Draft::Data(Type type, const Dims& dims, double scale) {
  Array data{dims, std::vector<Range>(Count(dims))};
  // Halves give ties and exact zeros.
  const bool coarse = IsFloat(type) && scale >= 1 && Chance(10);
  for (Range& element : data.elements) {
    const double number = Number(type, scale);
    element = Range::Of(coarse ? std::round(number * 2) / 2 : number);
  }
  return data;
}

Array Draft::Finite(const Dims& dims, double scale) {
  const bool had_special_values = std::exchange(has_special_values_, false);
  Array data = Data(Type::kF32, dims, scale);
  has_special_values_ = had_special_values;
  return data;
}

Value Draft::Name(Type type, Array elements) {
  return std::make_shared<Expected>(Expected{std::move(elements), prefix_ + std::to_string(names_++), type});
}

Value Draft::Input(Type type, Array data) {
  Port port{Name(type, Stored(type, std::move(data)))};
  for (const int64_t dim : port.value->dims) {
    port.symbols.push_back(!dynamic_ || Chance(50) ? ""
                           : Chance(15)            ? "?"
                                                   : prefix_ + "n" + std::to_string(dim));
  }
  return scopes.front().inputs.emplace_back(std::move(port)).value;
}

Value Draft::Constant(Type type, Array data) {
  Graph& scope = Chance(50) ? scopes.front() : scopes.back();
  return scope.constants.emplace_back(Name(type, Stored(type, std::move(data))));
}

Value Draft::InputOrConstant(Type type, Array data) {
  return Chance(50) ? Input(type, std::move(data)) : Constant(type, std::move(data));
}

Value Draft::Integers(const Dims& numbers) {
  Array data{{std::ssize(numbers)}};
  for (const int64_t number : numbers) data.elements.push_back(Range::Of(static_cast<double>(number)));
  return Constant(Type::kI64, std::move(data));
}

Value Draft::Operand(Type type, const Dims& dims, bool may_grow) {
  std::vector<Value> fitting;
  for (const Value& value : pool) {
    const std::optional<Dims> both = Broadcast(value->dims, dims);
    if (value->type == type && both && (both == dims || (may_grow && Count(*both) <= budget)))
      fitting.push_back(value);
  }
  if (!fitting.empty() && Chance(50)) return fitting[Between(0, std::ssize(fitting) - 1)];
  if (IsFloat(type) && Chance(20)) return Scalar(type, OneOf({0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 0.1, -1.7}));
  Dims own = dims;
  if (Chance(60)) {
    own.erase(own.begin(), own.begin() + Between(0, std::ssize(own)));
    for (int64_t& dim : own) dim = Chance(35) ? 1 : dim;
  }
  if (may_grow && Chance(20)) {
    if (own.size() == dims.size() && own.size() < 5) own.insert(own.begin(), 1);
    const int64_t from_end = Between(0, std::ssize(own));
    if (from_end > 0 && (from_end > std::ssize(dims) || dims.end()[-from_end] == 1))
      own.end()[-from_end] = Size(budget / std::max<int64_t>(Count(dims), 1));
  }
  return InputOrConstant(type, Data(type, own));
}

Value Draft::Emit(std::string op, std::vector<Value> inputs, Attributes attributes, Type type,
                  Array elements) {
  if (type == Type::kF16) elements = Map(std::move(elements), MaybeFloat16);
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  Value result = pool.emplace_back(Name(type, std::move(elements)));
  scopes.back().nodes.push_back({std::move(op), std::move(inputs), std::move(attributes), {result}});
  return result;
}

void Draft::Expose(const Value& value) {
  std::vector<Value>& outputs = scopes.front().outputs;
  if (std::ranges::count(outputs, value) == 0) outputs.push_back(value);
}

}  // namespace onnx_fuse::differential
