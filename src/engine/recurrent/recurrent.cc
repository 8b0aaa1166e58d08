// A step reads all the recurrent weights, so its time goes by the cache that holds them. Each direction is a
// team whose members keep a part of the hidden units, and so of the weights.

#include "src/engine/recurrent/recurrent.h"

#include <algorithm>

#include "src/engine/loops/indexing.h"
#include "src/engine/machine/team.h"
#include "src/engine/machine/tuning.h"
#include "src/engine/product/multiply.h"
#include "src/engine/recurrent/gates.h"
#include "src/program/recurrence.h"

namespace onnx_fuse::engine {
namespace {

enum Axis : uint8_t { kStep, kDirection, kRow, kGate, kUnit };
enum Operand : uint8_t { kResult, kInputs, kWeights, kBias, kState, kCell };

class Recurrent final : public Routine {
 public:
  Recurrent(const program::Recurrence& form, const Machine& machine)
      : Routine(
            {.name = form.is_lstm ? "lstm" : "gru", .own_axes = 5, .depth_axes = 5, .uses_threads = true}),
        form_(form),
        multiplier_(Type::kF32, machine),
        functions_(GateFunctionsFor(machine)) {
    // Meeting after each step takes a microsecond where the cores share no cache.
    constexpr int64_t kFewestPartCycles = 4000;
    constexpr int64_t kFewestPartRows = 3;
    const int64_t step_cycles = form.gates * form.units * form.units / kPanelWidth * (form.rows + 1);
    if (step_cycles * form.steps < Tuning::kFewestParallelCycles) return;
    is_parallel_ = true;
    const int64_t threads = std::clamp<int64_t>(machine.threads / form.directions, 1, Team::kMostShares);
    if (form.rows >= kFewestPartRows * threads &&
        form.Weights().Bytes() <= form.directions * machine.l2_bytes) {
      part_rows_ = DivideUp(form.rows, threads);
    } else {
      part_units_ =
          RoundUp(DivideUp(form.units, std::clamp<int64_t>(step_cycles / kFewestPartCycles, 1, threads)),
                  kPanelWidth);
    }
  }

  int64_t Cost(const OwnAxes& /*extents*/) const override { return 0; }
  int64_t ScratchBytes(const OwnAxes& /*tile*/) const override { return BytesOf<Memory>(*this); }

  void Run(const Call& call) const override {
    Scratch scratch(call.scratch);
    struct Shared {
      const Recurrent& routine;
      const Call& call;
      Memory memory;
      Team teams[2];
    } shared{*this, call, {scratch, *this}};
    CopyInitial(call, kState, form_.steps);
    if (form_.is_lstm) CopyInitial(call, kCell, form_.steps + 1);
    const auto join = [](void* context, size_t index) {
      Shared& all = *static_cast<Shared*>(context);
      const Recurrent& routine = all.routine;
      const int64_t direction = static_cast<int64_t>(index) / routine.Parts();
      const int part = static_cast<int>(index % routine.Parts());
      const int64_t stages = routine.form_.steps * routine.StagesPerStep();
      Steps steps{routine, all.call, all.memory, direction};
      if (routine.SplitsUnits()) return all.teams[direction].Join(part, routine.Parts(), stages, steps);
      // Rows never meet.
      for (int64_t stage = 0; stage < stages; ++stage) steps.Run(stage, part);
    };
    const size_t members = form_.directions * Parts();
    if (is_parallel_ && members > 1) {
      call.threads->ParallelFor(members, join, &shared);
    } else {
      for (size_t member = 0; member < members; ++member) join(&shared, member);
    }
    for (int64_t direction = 0; direction < form_.directions; ++direction)
      std::copy_n(States(call, StepAt(direction, form_.steps - 1), direction), form_.rows * form_.units,
                  States(call, form_.steps, direction));
  }

 private:
  // What one member's product refers to.
  struct Lists {
    Lists(Scratch& scratch, const program::Recurrence& form)
        : a(scratch.Take<const char*>(form.rows)),
          sums(scratch.Take<float*>(form.rows)),
          depth(scratch, 1, form.units) {}

    const char** a;
    float** sums;
    Depth depth;
  };

  struct Memory {
    Memory(Scratch& scratch, const Recurrent& routine)
        : sums(scratch.Take<float>(routine.form_.directions * routine.form_.rows * routine.SumsOfARow())),
          reset_states(scratch.Take<float>(routine.StateElements())),
          list_bytes(BytesOf<Lists>(routine.form_)),
          lists(scratch.Take<char>(list_bytes * routine.form_.directions * routine.Parts())) {}

    float* sums;
    float* reset_states;
    int64_t list_bytes;
    char* lists;
  };

  // The work of one direction's team.
  struct Steps {
    int64_t Tasks(int64_t /*stage*/) const { return routine.Parts(); }
    void Run(int64_t stage, int64_t part) const {
      routine.RunStage(call, memory, direction, stage, static_cast<int>(part));
    }
    static int64_t End(int64_t stage) { return stage + 1; }

    const Recurrent& routine;
    const Call& call;
    const Memory& memory;
    int64_t direction;
  };

  bool SplitsUnits() const { return part_units_ < form_.units; }
  int Parts() const {
    return static_cast<int>(DivideUp(form_.units, part_units_) * DivideUp(form_.rows, part_rows_));
  }
  int64_t StagesPerStep() const { return form_.is_lstm || form_.resets_after_product ? 1 : 2; }
  int64_t StateElements() const { return form_.directions * form_.rows * form_.units; }
  int64_t SumsOfAGate() const { return RoundUp(form_.units, kPanelWidth); }
  int64_t SumsOfARow() const { return form_.gates * SumsOfAGate(); }
  int64_t StepAt(int64_t direction, int64_t time) const {
    return form_.reverses || direction == 1 ? form_.steps - 1 - time : time;
  }

  // The result's entry after the last step holds the initial state until the final one replaces it.
  float* States(const Call& call, int64_t step, int64_t direction) const {
    return reinterpret_cast<float*>(call.data[kResult]) + step * StateElements() +
           direction * form_.rows * form_.units;
  }

  void CopyInitial(const Call& call, Operand operand, int64_t step) const {
    const OwnAxes& strides = call.strides[operand];
    RowBox{{form_.directions, form_.rows, form_.units}}.ForEach(
        {strides[kDirection], strides[kRow], strides[kUnit]}, [&](int64_t index, int64_t offset) {
          States(call, step, 0)[index] = *reinterpret_cast<const float*>(call.data[operand] + offset);
        });
  }

  void RunStage(const Call& call, const Memory& memory, int64_t direction, int64_t stage, int part) const {
    const int64_t time = stage / StagesPerStep();
    const int64_t step = StepAt(direction, time);
    const int64_t first = SplitsUnits() ? part * part_units_ : 0;
    const int64_t first_row = SplitsUnits() ? 0 : part * part_rows_;
    const int64_t rows = std::min(part_rows_, form_.rows - first_row);
    const int64_t count = std::min(part_units_, form_.units - first);
    const int64_t width = form_.gates * form_.units;
    const float* const states =
        States(call, time == 0 ? form_.steps : StepAt(direction, time - 1), direction);
    float* const reset_states = memory.reset_states + direction * form_.rows * form_.units;
    float* const sums = memory.sums + direction * form_.rows * SumsOfARow() + first;
    const bool only_resets = StagesPerStep() == 2 && stage % 2 == 0;
    const bool follows_reset = StagesPerStep() == 2 && !only_resets;
    const int64_t first_gate = follows_reset ? 2 : 0;
    const int64_t end_gate = only_resets ? 2 : form_.gates;
    // Going back and forth starts each step on the weights that the cache still holds.
    const bool backwards = time % 2 == 1;
    for (int64_t i = first_gate; i < end_gate; ++i) {
      const int64_t gate = backwards ? first_gate + end_gate - 1 - i : i;
      Multiply(call, memory.lists + (direction * Parts() + part) * memory.list_bytes,
               (follows_reset ? reset_states : states) + first_row * form_.units, rows,
               direction * SumsOfARow() + gate * SumsOfAGate() + first, count, backwards,
               sums + first_row * SumsOfARow() + gate * SumsOfAGate());
    }
    for (int64_t row = first_row; row < first_row + rows; ++row) {
      const Gates gates{reinterpret_cast<const float*>(call.data[kInputs]) +
                            ((step * form_.rows + row) * form_.directions + direction) * width + first,
                        sums + row * SumsOfARow(),
                        reinterpret_cast<const float*>(call.data[kBias]) + direction * width + first,
                        form_.units,
                        SumsOfAGate(),
                        count};
      const int64_t at = row * form_.units + first;
      if (form_.is_lstm) {
        functions_.lstm(gates, States(call, form_.steps + 1, direction) + at,
                        States(call, step, direction) + at);
      } else if (only_resets) {
        functions_.reset(gates, states + at, reset_states + at);
      } else {
        functions_.gru(gates, form_.resets_after_product, states + at, States(call, step, direction) + at);
      }
    }
  }

  void Multiply(const Call& call, char* memory, const float* states, int64_t rows, int64_t column,
                int64_t count, bool backwards, float* sums) const {
    Weights weights = Weights::Of(call.data[kWeights], form_.Weights(), column);
    if (form_.rows == 1)
      return functions_.multiply_row(states, form_.units, reinterpret_cast<const float*>(weights.start),
                                     count, backwards, sums);
    Scratch scratch(memory);
    Lists lists(scratch, form_);
    for (int64_t row = 0; row < rows; ++row) {
      lists.a[row] = reinterpret_cast<const char*>(states + row * form_.units);
      lists.sums[row] = sums + row * SumsOfARow();
    }
    lists.depth.Reset(multiplier_.kernel());
    lists.depth.Add({0, 0, form_.units});
    Prefetcher unused;
    multiplier_.Multiply(
        {rows, RoundUp(count, multiplier_.lanes()), lists.a, weights, lists.depth, Destination{lists.sums}},
        unused, 0);
  }

  program::Recurrence form_;
  Multiplier multiplier_;
  const GateFunctions& functions_;
  bool is_parallel_ = false;
  // Threads split either the rows or the units.
  int64_t part_rows_ = form_.rows;
  int64_t part_units_ = form_.units;
};

}  // namespace

RoutineLoop RecurrentLoop(const Request& request) {
  const program::Recurrence form = RecurrenceOf(request.instruction(), request.shapes);
  const int64_t width = form.gates * form.units;
  RoutineLoop loop{std::make_shared<Recurrent>(form, request.machine),
                   {form.steps, form.directions, form.rows, form.gates, form.units},
                   Dims(5)};
  const Dims inputs = {form.rows * form.directions * width, width, form.directions * width, form.units, 1};
  loop.readings = {
      {.operand = 0, .strides = inputs, .type = Type::kF32, .is_dense = true},
      {1},
      {.operand = 2, .strides = {0, width, 0, form.units, 1}, .type = Type::kF32, .is_dense = true}};
  if (form.units % kPanelWidth != 0)
    loop.readings[1].preparation = GroupedPanels(form.Weights(), form.directions * form.gates);
  for (int operand = 3; operand < std::ssize(request.instruction().operands); ++operand) {
    const Dims strides =
        BroadcastIndex(request.Shape(operand), {form.directions, form.rows, form.units}).strides;
    loop.readings.push_back({operand, {0, strides[0], strides[1], 0, strides[2]}, -1, Type::kF32});
  }
  return loop;
}

}  // namespace onnx_fuse::engine
