#ifndef ONNX_FUSE_SRC_CHECK_JSON_H_
#define ONNX_FUSE_SRC_CHECK_JSON_H_

#include <string>

#include "onnx_fuse/bench.h"
#include "onnx_fuse/check.h"

namespace onnx_fuse::check {

std::string RenderJson(const CheckResult& result);
std::string RenderJson(const BenchResult& result);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_JSON_H_
