#ifndef ONNX_FUSE_SRC_DOCUMENT_LAYER_JSON_H_
#define ONNX_FUSE_SRC_DOCUMENT_LAYER_JSON_H_

#include "onnx_fuse/layer_time.h"
#include "src/document/json.h"

namespace onnx_fuse {

// The report and a benchmark's result both hold these.
ONNX_FUSE_TO_JSON(LayerTime, node, kind, original_nodes, baseline_seconds, candidate_seconds)

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_DOCUMENT_LAYER_JSON_H_
