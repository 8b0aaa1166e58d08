// In the file of a model that requires the ops library, one fused node has an op type without a function. In
// memory it has its own, and only the model's metadata tells.
#ifndef ONNX_FUSE_SRC_IO_REQUIRED_LIBRARY_H_
#define ONNX_FUSE_SRC_IO_REQUIRED_LIBRARY_H_

#include "src/ir/proto.h"

namespace onnx_fuse {

void SetRequiresLibrary(Model& model, bool required);

onnx::ModelProto ExportForFile(const Model& model, TensorTable& table);

// Gives that node its own op type back. Returns whether there was one.
bool RestoreBody(onnx::ModelProto& proto);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_REQUIRED_LIBRARY_H_
