#ifndef ONNX_FUSE_SRC_ENGINE_GATHER_GATHER_H_
#define ONNX_FUSE_SRC_ENGINE_GATHER_GATHER_H_

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// For `gather`.
RoutineLoop GatherLoop(const Request& request);
// For `gather_packed`.
RoutineLoop PackedGatherLoop(const Request& request);

// The row that an i32 or i64 index names. Throws program::Error if the table lacks it.
int64_t RowIndex(const char* stored, Type type, int64_t rows);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_GATHER_GATHER_H_
