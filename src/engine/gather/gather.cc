#include "src/engine/gather/gather.h"

#include <cstring>

#include "src/program/panels.h"

namespace onnx_fuse::engine {
namespace {

// Copies whole rows of a table. Its axes are the indices and the row.
class Gather final : public Routine {
 public:
  Gather(int64_t table_rows, int64_t row_bytes)
      : Routine(
            {.name = "gather", .own_axes = 2, .first_axis = FirstAxis::kMayBeSplit, .chooses_tiles = false}),
        table_rows_(table_rows),
        row_bytes_(row_bytes) {}

  int64_t Cost(const OwnAxes& extents) const override { return 6 + 100 / extents[1]; }

  void Run(const Call& call) const override {
    for (int64_t row = 0; row < call.size[0]; ++row) {
      const int64_t index =
          RowIndex(call.data[kIndices] + row * call.strides[kIndices][0], call.types[kIndices], table_rows_);
      std::memcpy(call.data[kResult] + row * call.strides[kResult][0], call.data[kTable] + index * row_bytes_,
                  call.size[1] * Info(call.types[kTable]).bytes);
    }
  }

 private:
  enum Operand : uint8_t { kResult, kTable, kIndices };

  int64_t table_rows_;
  int64_t row_bytes_;
};

// Copies whole columns of a packed weight. Its axes are the indices and the depth.
template <typename Element>
class PackedGather final : public Routine {
 public:
  explicit PackedGather(const program::Panels& panels)
      : Routine({.name = "gather_packed",
                 .own_axes = 2,
                 .first_axis = FirstAxis::kMayBeSplit,
                 .chooses_tiles = false}),
        panels_(panels) {}

  // Each step of the depth is a cache line of its own.
  int64_t Cost(const OwnAxes& /*extents*/) const override { return 100 / panels_.Group(); }

  void Run(const Call& call) const override {
    const auto* const weight = reinterpret_cast<const Element*>(call.data[kWeight]);
    for (int64_t row = 0; row < call.size[0]; ++row) {
      const int64_t column = RowIndex(call.data[kIndices] + row * call.strides[kIndices][0],
                                      call.types[kIndices], panels_.columns);
      auto* const result = reinterpret_cast<Element*>(call.data[kResult] + row * call.strides[kResult][0]);
      for (int64_t k = 0; k < call.size[1]; ++k) result[k] = weight[panels_.At(call.origin[1] + k, column)];
    }
  }

 private:
  enum Operand : uint8_t { kResult, kIndices, kWeight };

  program::Panels panels_;
};

}  // namespace

int64_t RowIndex(const char* stored, Type type, int64_t rows) {
  const int64_t index = type == Type::kI64 ? *reinterpret_cast<const int64_t*>(stored)
                                           : *reinterpret_cast<const int32_t*>(stored);
  if (index < -rows || index >= rows) {
    throw program::Error("index " + std::to_string(index) + " is out of range for a table of " +
                         std::to_string(rows) + " rows");
  }
  return index < 0 ? index + rows : index;
}

RoutineLoop GatherLoop(const Request& request) {
  const Type type = request.Source(0).type;
  const int64_t count = program::ElementCount(request.Shape(1));
  const int64_t width = program::ElementCount(request.ResultShape()) / count;
  return {.routine = std::make_shared<Gather>(request.Shape(0)[0], width * Info(type).bytes),
          .extents = {count, width},
          .result_strides = {width, 1},
          .readings = {{0, {0, 1}}, {1, {1, 0}}},
          .result_type = type};
}

RoutineLoop PackedGatherLoop(const Request& request) {
  const std::vector<int64_t>& sizes = request.instruction().integers;
  const program::Panels panels{request.Source(1).type, sizes[0], sizes[1]};
  RoutineLoop loop{.extents = {program::ElementCount(request.Shape(0)), panels.depth},
                   .result_strides = {panels.depth, 1},
                   .readings = {{0, {1, 0}}, {1}},
                   .result_type = panels.type};
  if (panels.type == Type::kF32) loop.routine = std::make_shared<PackedGather<float>>(panels);
  if (panels.type == Type::kF16) loop.routine = std::make_shared<PackedGather<uint16_t>>(panels);
  if (panels.type == Type::kI8) loop.routine = std::make_shared<PackedGather<int8_t>>(panels);
  return loop;
}

}  // namespace onnx_fuse::engine
