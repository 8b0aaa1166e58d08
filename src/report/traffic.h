#ifndef ONNX_FUSE_SRC_REPORT_TRAFFIC_H_
#define ONNX_FUSE_SRC_REPORT_TRAFFIC_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse::report {

using DimValues = std::map<std::string, int64_t>;

// A value for each named dimension of the original's inputs: from `given`, else the size that `optimized`
// pins it to, else 1 for a leading dimension and 128 for any other.
absl::StatusOr<DimValues> ChooseDims(const Model& original, const Model& optimized, const DimValues& given);

// The bytes that a node reads and writes, if nothing stays in cache. An unknown size counts as 1.
double Traffic(const Node& node, const DimValues& dims);

bool HasKnownSize(const Value& value);

}  // namespace onnx_fuse::report

#endif  // ONNX_FUSE_SRC_REPORT_TRAFFIC_H_
