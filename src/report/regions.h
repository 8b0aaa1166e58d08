#ifndef ONNX_FUSE_SRC_REPORT_REGIONS_H_
#define ONNX_FUSE_SRC_REPORT_REGIONS_H_

#include "onnx_fuse/graph.h"
#include "onnx_fuse/report.h"

namespace onnx_fuse::report {

// What a fused node computes and on which types, with no instances yet.
Report::Region DescribeRegion(const Node& node);

}  // namespace onnx_fuse::report

#endif  // ONNX_FUSE_SRC_REPORT_REGIONS_H_
