#include "src/engine/elementwise/codegen.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "src/engine/machine/integer.h"

namespace onnx_fuse::engine {
namespace {

// What the steps of all strip shapes have in common.
struct Frame {
  std::span<const Buffer> buffers;
  const Loop& loop;
  const Interpreter& interpreter;
  BlockCode code;
  std::vector<Place> places;                 // Of each access, without a vector stride.
  std::vector<std::optional<Place>> splats;  // Of each expression, if one vector of it serves the block.
  std::vector<int> partial_at;  // Of each access that reduces along rows: the offset of its slot.
  int first_free_slot = 0;

  Type TypeOf(int access) const { return buffers[loop.accesses[access].buffer].type; }
  int VectorBytes() const { return interpreter.lanes * static_cast<int>(sizeof(float)); }
  int SlotBytes() const { return kStripVectors * VectorBytes(); }
  int SlotsBase() const { return static_cast<int>(loop.accesses.size()); }
  Place Slot(int offset) const { return {SlotsBase(), offset, 0, 0, VectorBytes()}; }

  void Append(std::vector<Step>& steps, const StepKind& kind, const Place& first = {},
              const Place& second = {}) const {
    steps.push_back({interpreter.select(kind, first), first, second, kind});
  }
};

// Generates the steps for one shape of strip.
class StripCode {
 public:
  StripCode(Frame& frame, bool tall, bool ragged)
      : frame_(frame),
        body_(frame.loop.body),
        tall_(tall),
        ragged_(ragged),
        uses_(body_.size()),
        slot_of_(body_.size(), -1),
        next_slot_(frame.first_free_slot) {
    for (const Expression& expression : body_) {
      for (int i = 0; i < Info(expression.op).operands; ++i) ++uses_[expression.operands[i]];
    }
  }

  std::vector<Step> Generate() && {
    Evaluate(static_cast<int>(body_.size()) - 1);
    for (int access = 0; access < std::ssize(frame_.loop.accesses); ++access) {
      if (frame_.loop.accesses[access].writes) Write(access);
    }
    frame_.Append(steps_, {Action::kReturn});
    frame_.code.slot_bytes = std::max<int64_t>(frame_.code.slot_bytes, next_slot_);
    return std::move(steps_);
  }

 private:
  struct Location {
    Place place;
    Layout layout;
    Type type = Type::kF32;
    bool ragged = false;
  };

  Location Locate(int access) const {
    Place place = frame_.places[access];
    const Type type = frame_.TypeOf(access);
    const int64_t bytes = Info(type).bytes;
    const int lanes = frame_.interpreter.lanes;
    place.vector_stride = tall_ ? place.row_stride : place.column_stride * lanes;
    Layout layout = tall_ && place.vector_stride == bytes ? Layout::kTransposed : Layout::kStrided;
    if (place.column_stride == 0) layout = place.vector_stride == 0 ? Layout::kOneScalar : Layout::kScalars;
    if (place.column_stride == bytes)
      layout = place.vector_stride == bytes * lanes ? Layout::kDense : Layout::kVectors;
    return {place, layout, type, ragged_};
  }

  // Where an expression's value already lies, if anywhere.
  std::optional<Location> Find(int expression) const {
    if (slot_of_[expression] >= 0) return Location{frame_.Slot(slot_of_[expression]), Layout::kDense};
    if (const std::optional<Place>& splat = frame_.splats[expression])
      return Location{*splat, Layout::kOneScalar};
    if (body_[expression].op != Op::kInput) return std::nullopt;
    return Locate(body_[expression].operands[0]);
  }

  // Whether `op` can read the expression from where it lies.
  bool IsDirect(Op op, int expression) const {
    if (slot_of_[expression] >= 0 || frame_.splats[expression]) return true;
    const std::optional<Location> location = Find(expression);
    if (!location || location->type != Type::kF32) return false;
    return IsArithmetic(op) ? location->layout <= Layout::kScalars
                            : !ragged_ && location->layout <= Layout::kVectors;
  }

  void Spill(int expression) {
    if (slot_of_[expression] >= 0) return;
    if (free_slots_.empty())
      free_slots_.push_back(std::exchange(next_slot_, next_slot_ + frame_.SlotBytes()));
    slot_of_[expression] = free_slots_.back();
    free_slots_.pop_back();
    frame_.Append(steps_, {Action::kStore, std::nullopt, Layout::kDense}, frame_.Slot(slot_of_[expression]));
  }

  // Leaves the expression's value in the strip.
  void Evaluate(int index) {
    if (in_strip_ == index) return;
    if (const std::optional<Location> location = Find(index)) {
      frame_.Append(steps_, {Action::kLoad, std::nullopt, location->layout, location->type, location->ragged},
                    location->place);
      in_strip_ = index;
      return;
    }
    const Op op = body_[index].op;
    const int count = Info(op).operands;
    std::array<int, 3> operands = body_[index].operands;
    // The strip takes the operand that would otherwise need a slot.
    const bool swapped = IsArithmetic(op) && IsDirect(op, operands[0]) && in_strip_ != operands[0] &&
                         (!IsDirect(op, operands[1]) || in_strip_ == operands[1]);
    if (swapped) std::swap(operands[0], operands[1]);
    for (int i = count - 1; i > 0; --i) {
      if (IsDirect(op, operands[i])) continue;
      Evaluate(operands[i]);
      Spill(operands[i]);
    }
    Evaluate(operands[0]);
    const Location first = count > 1 ? *Find(operands[1]) : Location{};
    frame_.Append(
        steps_,
        {swapped ? Action::kApplyReversed : Action::kApply, op, first.layout, first.type, first.ragged},
        first.place, count > 2 ? Find(operands[2])->place : Place{});
    for (int i = 0; i < count; ++i) {
      if (--uses_[operands[i]] == 0 && slot_of_[operands[i]] >= 0)
        free_slots_.push_back(slot_of_[operands[i]]);
    }
    in_strip_ = index;
    if (uses_[index] > 1) Spill(index);
  }

  void Write(int access) {
    const Buffer& buffer = frame_.buffers[frame_.loop.accesses[access].buffer];
    const auto [place, layout, type, ragged] = Locate(access);
    if (!buffer.reduction) {
      const bool streams = buffer.streamed && (!tall_ || place.row_stride % kCacheLine == 0);
      frame_.Append(steps_, {streams ? Action::kStream : Action::kStore, std::nullopt, layout, type, ragged_},
                    place);
    } else if (place.column_stride == 0) {
      frame_.Append(
          steps_,
          {tall_ ? Action::kReduceEach : Action::kReduceRow, buffer.reduction, Layout::kDense, type, ragged_},
          frame_.Slot(frame_.partial_at[access]));
    } else {
      const Action action = place.vector_stride == 0 ? Action::kReduceAll : Action::kReduceEach;
      frame_.Append(steps_, {action, buffer.reduction, Layout::kVectors, type, ragged_}, place);
    }
  }

  Frame& frame_;
  const std::vector<Expression>& body_;
  bool tall_;
  bool ragged_;
  std::vector<int> uses_;
  std::vector<int> slot_of_;
  std::vector<int> free_slots_;
  int next_slot_;
  int in_strip_ = -1;
  std::vector<Step> steps_;
};

void PlaceAccesses(Frame& frame, const Block& block) {
  for (int i = 0; i < std::ssize(block.accesses); ++i) {
    const auto [row, column, repeated] = block.accesses[i];
    frame.places.push_back(
        repeated ? Place{frame.SlotsBase(), frame.first_free_slot, 0, Info(frame.TypeOf(i)).bytes}
                 : Place{i, 0, row, column});
    if (repeated) frame.first_free_slot += PatternBytes(block.columns);
  }
}

// Arithmetic can broadcast a float32 as it reads it. Other ops and other types cannot.
bool NeedsSplat(const Frame& frame, int load) {
  const int access = frame.loop.body[load].operands[0];
  if (frame.places[access].row_stride != 0 || frame.places[access].column_stride != 0) return false;
  return frame.TypeOf(access) != Type::kF32 ||
         std::ranges::any_of(frame.loop.body, [&](const Expression& reader) {
           const auto operands = std::span(reader.operands).first(Info(reader.op).operands);
           return !IsArithmetic(reader.op) && std::ranges::count(operands, load) > 0;
         });
}

void PlaceSplats(Frame& frame) {
  BlockCode& code = frame.code;
  for (const Expression& expression : frame.loop.body) {
    const int index = static_cast<int>(frame.splats.size());
    std::optional<Place>& splat = frame.splats.emplace_back();
    if (expression.op == Op::kConst) {
      splat = {frame.SlotsBase() + 1, static_cast<int>(code.constants.size() * sizeof(float))};
      code.constants.insert(code.constants.end(), frame.interpreter.lanes, expression.constant);
    } else if (expression.op == Op::kInput && NeedsSplat(frame, index)) {
      const int access = expression.operands[0];
      splat = {frame.SlotsBase(), frame.first_free_slot};
      frame.Append(code.begin_block, {Action::kLoad, std::nullopt, Layout::kOneScalar, frame.TypeOf(access)},
                   frame.places[access]);
      frame.Append(code.begin_block, {Action::kStore, std::nullopt, Layout::kVectors}, *splat);
      frame.first_free_slot += frame.VectorBytes();
    }
  }
  if (!code.begin_block.empty()) frame.Append(code.begin_block, {Action::kReturn});
}

// A reduction along rows keeps a vector for each row of the band, and folds it when the band ends.
void PlaceRowReductions(Frame& frame) {
  BlockCode& code = frame.code;
  for (size_t i = 0; i < frame.places.size(); ++i) {
    const Access& access = frame.loop.accesses[i];
    const std::optional<Op> reduction = frame.buffers[access.buffer].reduction;
    frame.partial_at.push_back(frame.first_free_slot);
    if (!access.writes || !reduction || frame.places[i].column_stride != 0) continue;
    Place totals = frame.places[i];
    totals.vector_stride = totals.row_stride;
    frame.Append(code.begin_band, {Action::kBeginRows, reduction}, frame.Slot(frame.first_free_slot));
    frame.Append(code.end_band, {Action::kEndRows, reduction}, frame.Slot(frame.first_free_slot), totals);
    frame.first_free_slot += frame.SlotBytes();
  }
  if (code.begin_band.empty()) return;
  frame.Append(code.begin_band, {Action::kReturn});
  frame.Append(code.end_band, {Action::kReturn});
}

}  // namespace

BlockCode GenerateCode(std::span<const Buffer> buffers, const Loop& loop, const Block& block,
                       const Interpreter& interpreter) {
  Frame frame{buffers, loop, interpreter};
  PlaceAccesses(frame, block);
  PlaceSplats(frame);
  PlaceRowReductions(frame);

  const int64_t strip = interpreter.lanes * kStripVectors;
  const int64_t left_over = block.columns % strip;
  const int64_t tall_strips = DivideUp(block.rows, kStripVectors) * DivideUp(left_over, interpreter.lanes);
  const bool tall = block.transposes || (left_over > 0 && tall_strips <= block.rows && block.rows > 1);
  if (block.columns >= strip && !block.transposes)
    frame.code.wide = StripCode(frame, false, false).Generate();
  frame.code.ragged_wide = StripCode(frame, false, true).Generate();
  if (tall) {
    frame.code.tall = StripCode(frame, true, false).Generate();
    frame.code.ragged_tall = StripCode(frame, true, true).Generate();
  }
  return std::move(frame.code);
}

}  // namespace onnx_fuse::engine
