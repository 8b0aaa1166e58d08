#ifndef ONNX_FUSE_SRC_CHECK_JSON_H_
#define ONNX_FUSE_SRC_CHECK_JSON_H_

#include <string>

#include "onnx_fuse/bench.h"
#include "onnx_fuse/check.h"
#include "src/document/json.h"

namespace onnx_fuse {

void to_json(document::Json& json, const CheckResult::Score& score);

}  // namespace onnx_fuse

namespace onnx_fuse::check {

std::string RenderJson(const CheckResult& result);
std::string RenderJson(const BenchResult& result);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_JSON_H_
