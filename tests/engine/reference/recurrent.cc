// The reference for GRU and LSTM.

#include <algorithm>

#include "src/program/recurrence.h"
#include "tests/engine/reference/reference.h"

namespace onnx_fuse::engine::reference {
namespace {

// Each function's slope is at most the given one, and its kernel is within a few ulps of 1.
Number Sigmoid(const Number& x) { return {1 / (1 + std::exp(-x.value)), x.error / 4 + 0x1p-21}; }
Number Tanh(const Number& x) { return {std::tanh(x.value), x.error + 0x1p-21}; }

Number SumOf(std::initializer_list<std::pair<Number, Number>> products) {
  Sum sum;
  for (const auto& [a, b] : products) sum.Add(a, b);
  return sum.Total();
}

// One row in one direction.
class Sequence {
 public:
  Sequence(const Step& step, const program::Recurrence& form, int64_t direction, int64_t row)
      : step_(step),
        form_(form),
        direction_(direction),
        row_(row),
        state(Initial(3)),
        cell(form.is_lstm ? Initial(4) : state) {}

  void Advance(int64_t position) {
    position_ = position;
    std::vector<Number> reset = state;
    for (int64_t unit = 0; unit < form_.units; ++unit)
      reset[unit] = SumOf({{Sigmoid(Gate(1, unit, state)), state[unit]}});
    std::vector<Number> next = state;
    for (int64_t unit = 0; unit < form_.units; ++unit) {
      const auto open = [&](int gate) { return Sigmoid(Gate(gate, unit, state)); };
      if (form_.is_lstm) {
        cell[unit] = SumOf({{open(2), cell[unit]}, {open(0), Tanh(Gate(3, unit, state))}});
        next[unit] = SumOf({{open(1), Tanh(cell[unit])}});
        continue;
      }
      const Number candidate = Tanh(form_.resets_after_product
                                        ? SumOf({{Input(2, unit), {1}}, {open(1), Recurrent(2, unit, state)}})
                                        : Gate(2, unit, reset));
      next[unit] = SumOf({{{1 - open(0).value, open(0).error + 0x1p-23}, candidate}, {open(0), state[unit]}});
    }
    state = next;
  }

 private:
  std::vector<Number> Initial(int operand) const {
    const std::vector<Number>& all = step_.Operand(operand).numbers;
    if (step_.Operand(operand).dims.empty()) return std::vector(form_.units, all[0]);
    const auto first = all.begin() + (direction_ * form_.rows + row_) * form_.units;
    return {first, first + form_.units};
  }

  int64_t Column(int gate, int64_t unit) const {
    return (direction_ * form_.gates + gate) * form_.units + unit;
  }
  Number Input(int gate, int64_t unit) const {
    return step_.Operand(0)
        .numbers[(position_ * form_.rows + row_) * form_.Weights().columns + Column(gate, unit)];
  }

  Number Recurrent(int gate, int64_t unit, const std::vector<Number>& from) const {
    Sum sum;
    for (int64_t k = 0; k < form_.units; ++k) sum.Add(from[k], step_.Weight(k, Column(gate, unit)));
    sum.Add(step_.Operand(2).numbers[Column(gate, unit)]);
    return sum.Total();
  }

  Number Gate(int gate, int64_t unit, const std::vector<Number>& from) const {
    return SumOf({{Input(gate, unit), {1}}, {Recurrent(gate, unit, from), {1}}});
  }

  const Step& step_;
  const program::Recurrence& form_;
  int64_t direction_;
  int64_t row_;
  int64_t position_ = 0;

 public:
  std::vector<Number> state;
  std::vector<Number> cell;
};

}  // namespace

Array Recur(const Step& step, std::span<const Dims> shapes) {
  const program::Recurrence form = RecurrenceOf(step.instruction, shapes);
  Array result{step.dims, std::vector<Number>(program::ElementCount(step.dims))};
  for (int64_t index = 0; index < form.directions * form.rows; ++index) {
    const int64_t direction = index / form.rows;
    const auto keep = [&](int64_t entry, const std::vector<Number>& numbers) {
      std::ranges::copy(numbers,
                        result.numbers.begin() + (entry * form.directions * form.rows + index) * form.units);
    };
    Sequence sequence(step, form, direction, index % form.rows);
    for (int64_t time = 0; time < form.steps; ++time) {
      const int64_t position = form.reverses || direction == 1 ? form.steps - 1 - time : time;
      sequence.Advance(position);
      keep(position, sequence.state);
    }
    keep(form.steps, sequence.state);
    if (form.is_lstm) keep(form.steps + 1, sequence.cell);
  }
  return result;
}

}  // namespace onnx_fuse::engine::reference
