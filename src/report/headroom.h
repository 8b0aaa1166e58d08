#ifndef ONNX_FUSE_SRC_REPORT_HEADROOM_H_
#define ONNX_FUSE_SRC_REPORT_HEADROOM_H_

#include "onnx_fuse/report.h"

namespace onnx_fuse::report {

// `report` has its sizes, its totals and the fates of the nodes.
Report::Headroom MeasureHeadroom(const FuseResult& result, const Report& report);

}  // namespace onnx_fuse::report

#endif  // ONNX_FUSE_SRC_REPORT_HEADROOM_H_
