#ifndef ONNX_FUSE_SRC_ENGINE_LOOPS_ROUTINE_H_
#define ONNX_FUSE_SRC_ENGINE_LOOPS_ROUTINE_H_

// A routine computes what the elementwise interpreter cannot: a product, a convolution, a lookup. It is a
// loop like any other, so the scheduler cuts it into tiles and runs its neighbours on them. The routine only
// has to compute one tile: a box on the last axes of its loop, which are its own.

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/engine/machine/prefetcher.h"
#include "src/engine/machine/scratch.h"
#include "src/engine/machine/threads.h"
#include "src/program/shapes.h"

namespace onnx_fuse::engine {

using program::Dims;
using program::Op;
using program::Type;

inline constexpr int kMostOwnAxes = 8;
// One number for each of a routine's own axes.
using OwnAxes = std::array<int64_t, kMostOwnAxes>;

// Why a scheduling rule says no. Empty means yes.
using Objection = std::string_view;

// The ops that follow a routine and that it applies before it stores its result:
// clamp(((y × row_scale) × column_scale + bias) + addend). The numbers are operands of a Call, or -1.
struct Epilogue {
  int row_scale = -1;  // The same for all columns, which are the result's last axis.
  int column_scale = -1;
  int bias = -1;  // The same for all rows, as the column scale is.
  int addend = -1;
  bool clamps = false;
  float low = 0;
  float high = 0;
};

// The work on one tile. Operand 0 is the result, then come the RoutineLoop's readings, then the epilogue's.
struct Call {
  char* const* data;       // Of each operand, at the tile's origin.
  const OwnAxes* strides;  // Of each operand, in bytes.
  const Type* types;
  OwnAxes origin;
  OwnAxes size;
  const Epilogue& epilogue;
  char* scratch;
  // The routine should fetch this many lines on the way, for whatever runs next.
  Prefetcher& prefetcher;
  int64_t lines_to_fetch;
  Threads* threads = nullptr;  // For a routine that uses them itself.
};

// How a group of loops may cut a routine's loop into tiles.
struct Sharing {
  OwnAxes extents;
  std::array<bool, kMostOwnAxes> cut;  // Whether a tile may take a part of the axis.
  int64_t threads;                     // That share its own axes.
  int64_t wanted_tiles;                // On those, to keep them busy.
  int64_t batches;                     // The positions on the shared axes that are not the routine's own.
  int64_t positions;                   // On all shared axes.
  int64_t elements_per_position;       // Of the group's largest loop.

  // An axis of extent 1 is never shared, and loses nothing by it.
  bool IsFree(int axis) const { return cut[axis] || extents[axis] == 1; }
};

// A position on one of a routine's axes reads `span` positions on a depth axis of its first reading.
struct Reach {
  int axis;
  int64_t stride;
  int64_t before;
  int64_t span;

  int64_t Start(int64_t position) const { return position * stride - before; }
  int64_t Length(int64_t positions) const { return (positions - 1) * stride + span; }
};

class Routine {
 public:
  // What the scheduler may do with the first own axis. It never changes the others.
  enum class FirstAxis : uint8_t { kFixed, kTakesInOuterAxes, kMayBeSplit };

  struct Traits {
    std::string name;
    int own_axes;
    int depth_axes = 0;  // The last own axes, along which it sums or searches. The result lacks them.
    FirstAxis first_axis = FirstAxis::kFixed;
    bool chooses_tiles = true;  // Otherwise it is as light as an elementwise loop, and is tiled like one.
    bool takes_epilogue = false;
    bool may_be_fed = false;    // It reads no more of its first reading than ReachOf and the strides say.
    bool uses_threads = false;  // It shares its work out itself, so it runs alone. All its axes are depth.
  };

  explicit Routine(Traits traits) : traits_(std::move(traits)) {}
  virtual ~Routine() = default;

  const Traits& traits() const { return traits_; }

  // Rough cycles for sixteen elements of the result.
  virtual int64_t Cost(const OwnAxes& extents) const = 0;
  // Whether it would run well in such a group. Alone, it may cut every axis of its result.
  virtual Objection ObjectTo(const Sharing& /*sharing*/) const { return {}; }
  // The tile's size on the axes that are cut.
  virtual OwnAxes ChooseTile(const Sharing& sharing) const { return sharing.extents; }
  // Every tile starts at a multiple of this, whoever chooses it.
  virtual int64_t Unit(int /*axis*/) const { return 1; }
  virtual std::optional<Reach> ReachOf(int /*axis*/) const { return std::nullopt; }
  virtual int64_t ScratchBytes(const OwnAxes& /*largest_tile*/) const { return 0; }
  // An element's value must not depend on the tile that holds it. May throw program::Error.
  virtual void Run(const Call& call) const = 0;

 private:
  Traits traits_;
};

// A form of an input that is made once if the input is constant, such as transformed weights.
struct Preparation {
  int64_t bytes;
  std::function<void(const void* input, void* prepared)> make;
  int variant = 0;  // Tells apart the forms that one reading takes at different shapes.
  // Set by the lowering.
  int input = 0;
  int value = 0;
  int reading = 0;
};

// How a routine reads an operand of its instruction. The lowering follows views to wherever the elements lie,
// and makes a copy only if that does not meet the demands.
struct Reading {
  int operand;
  // On each axis of the loop, in the operand's row-major layout. They must cover all that the routine
  // touches, except in an input of the program, for which none need be given.
  Dims strides;
  int unit_axis = -1;        // If set, the elements must be consecutive along this axis of the loop.
  std::optional<Type> type;  // If not set, any.
  std::optional<Preparation> preparation;  // If set, the operand is an input, and the routine gets this form.
  bool may_be_result = false;              // Whether the routine works if the result is the same memory.
  bool is_dense = false;                   // Whether the strides must stay as they are given.
};

// An instruction at known shapes.
struct RoutineLoop {
  std::shared_ptr<const Routine> routine;
  Dims extents;
  Dims result_strides;
  std::vector<Reading> readings;
  Type result_type = Type::kF32;
};

// An instruction whose result is not empty, and what is known about it.
struct Request {
  const program::Program& program;
  std::span<const Dims> shapes;
  int value;
  const Machine& machine;

  const program::Instruction& instruction() const { return program.instructions[value]; }
  const Dims& ResultShape() const { return shapes[value]; }
  const Dims& Shape(int operand) const { return shapes[instruction().operands[operand]]; }
  const program::Instruction& Source(int operand) const {
    return program.Source(instruction().operands[operand]);
  }
};

using RoutineFactory = std::function<RoutineLoop(const Request& request)>;

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_LOOPS_ROUTINE_H_
