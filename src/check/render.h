#ifndef ONNX_FUSE_SRC_CHECK_RENDER_H_
#define ONNX_FUSE_SRC_CHECK_RENDER_H_

#include <string>

#include "onnx_fuse/check.h"
#include "src/document/document.h"

namespace onnx_fuse::check {

document::Document NewDocument(ResultFormat format);

// With the digits that matter for the metric: "0.99912", "98.4%", "31.2 dB".
std::string MetricText(Metric metric, double value);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_RENDER_H_
