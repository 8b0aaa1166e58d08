// A model's tables: weights of which a run reads only some rows, so that a fault shows only on some inputs.
#ifndef ONNX_FUSE_SRC_INPUTS_TABLES_H_
#define ONNX_FUSE_SRC_INPUTS_TABLES_H_

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "src/inputs/roles.h"

namespace onnx_fuse::inputs {

// The lengths of the tables that no input indexes, which are those read by position.
std::set<int64_t> PositionTableLengths(const Model& model, std::span<const Input> inputs);

// Whether `other` reads the same bytes by position.
bool HaveSamePositionTables(const Model& model, const Model& other);

// Values for index inputs, by name.
using Rows = std::map<std::string, std::vector<int64_t>>;

// The rows in which the tables that two models index with one input differ the most, and more than their
// other rows do.
Rows DifferingRows(std::span<const Input> inputs, std::span<const Input> others);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_TABLES_H_
