#ifndef ONNX_FUSE_SRC_REPORT_RENDER_H_
#define ONNX_FUSE_SRC_REPORT_RENDER_H_

#include <string>

#include "onnx_fuse/report.h"
#include "src/document/document.h"

namespace onnx_fuse::report {

std::string RenderProse(const Report& report, document::Document::Syntax syntax);
std::string RenderJson(const Report& report);
// The same on one line and without the mapping, which the page does not show.
std::string RenderPageData(const Report& report);

}  // namespace onnx_fuse::report

#endif  // ONNX_FUSE_SRC_REPORT_RENDER_H_
