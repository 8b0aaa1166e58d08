#ifndef ONNX_FUSE_SRC_REPORT_STOPS_H_
#define ONNX_FUSE_SRC_REPORT_STOPS_H_

#include <functional>
#include <vector>

#include "onnx_fuse/graph.h"
#include "onnx_fuse/report.h"

namespace onnx_fuse::report {

// `fused_together` says whether two nodes of `model` ended up in one fused node.
std::vector<Report::Stop> FindStops(const Model& model,
                                    const std::function<bool(const Node&, const Node&)>& fused_together);

}  // namespace onnx_fuse::report

#endif  // ONNX_FUSE_SRC_REPORT_STOPS_H_
