#include "src/engine/gather/gather.h"

#include <cstring>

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

}  // namespace onnx_fuse::engine
