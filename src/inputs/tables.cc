#include "src/inputs/tables.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "passes/simplify/match.h"
#include "src/inputs/feed.h"

namespace onnx_fuse::inputs {
namespace {

// The stored weight behind a value that is only converted or reshaped on its way.
const Tensor* StoredTable(const Value* value) {
  while (value != nullptr && value->constant() == nullptr) {
    if (value->default_value() != nullptr) return value->default_value();
    const Node* step = MadeBy(value, {"Cast", "DequantizeLinear", "Identity", "Squeeze", "Unsqueeze"});
    value = step == nullptr ? nullptr : step->input(0);
  }
  return value == nullptr ? nullptr : value->constant();
}

bool IsComputed(const Value* value) { return value != nullptr && value->constant() == nullptr; }

// The table that a node reads in part, and along which axes. There are none for other nodes.
std::pair<const Value*, std::vector<int64_t>> PartialRead(const Node& node) {
  if (node.Is("Gather") && IsComputed(node.input(1))) return {node.input(0), {node.Int("axis", 0)}};
  if (node.Is("Slice") && (IsComputed(node.input(1)) || IsComputed(node.input(2)))) {
    std::vector<int64_t> axes = node.Ints("axes", 3).value_or(std::vector<int64_t>());
    return {node.input(0), axes.empty() ? std::vector<int64_t>{0, 1, -2, -1} : std::move(axes)};
  }
  if (node.op_type() == "EmbedLayerNormalization") return {node.input(3), {0}};
  if (node.op_type() == "RotaryEmbedding") return {node.input(2), {0}};  // A cache of sines, in both domains.
  if (node.op_type() == "GroupQueryAttention") return {node.input(7), {0}};
  return {};
}

// For each row, the distance between the tables relative to the row's size.
std::vector<double> RowDistances(const Tensor& a, const Tensor& b) {
  const int64_t rows = a.dims()[0];
  const auto row_of = [rows](const Tensor& table, int64_t row) {
    const size_t size = table.byte_size() / rows;
    return *Tensor::FromBytes(table.type(), {table.size() / rows},
                              std::string(table.bytes().substr(row * size, size)))
                .ToDoubles();
  };
  struct Sums {
    double xx, xy, yy;
  };
  std::vector<Sums> sums;
  std::vector<double> scales;
  for (int64_t row = 0; row < rows; ++row) {
    const std::vector<double> x = row_of(a, row);
    const std::vector<double> y = row_of(b, row);
    const auto dot = [](const auto& p, const auto& q) {
      return std::inner_product(p.begin(), p.end(), q.begin(), 0.0);
    };
    sums.push_back({dot(x, x), dot(x, y), dot(y, y)});
    if (const double scale = sums.back().xy / sums.back().xx; std::isfinite(scale)) scales.push_back(scale);
  }
  // An optimizer may have folded a factor into the whole table.
  std::ranges::sort(scales);
  const double scale = scales.empty() ? 1 : scales[scales.size() / 2];
  std::vector<double> distances;
  for (const auto& [xx, xy, yy] : sums) {
    const double square = xx + yy == 0 ? 0 : (scale * scale * xx - 2 * scale * xy + yy) / (xx + yy);
    distances.push_back(std::isnan(square) ? INFINITY : std::sqrt(std::max(square, 0.0)));
  }
  return distances;
}

std::vector<int64_t> Outliers(const std::vector<double>& distances) {
  constexpr size_t kMostRows = 16;
  std::vector<int64_t> rows(distances.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::stable_sort(rows, std::greater(), [&](int64_t row) { return distances[row]; });
  const double usual = distances[rows[rows.size() / 2]];
  rows.resize(std::min(rows.size(), kMostRows));
  std::erase_if(rows, [&](int64_t row) { return distances[row] <= 2 * usual; });
  return rows;
}

bool AreComparable(const Tensor* a, const Tensor* b) {
  return a != nullptr && b != nullptr && a->dims() == b->dims() && !a->dims().empty() && a->size() > 0 &&
         IsNumeric(a->type()) && IsNumeric(b->type());
}

void ForEachPositionTable(const Model& model, std::span<const Input> inputs,
                          const std::function<void(const Value&, const std::vector<int64_t>& axes)>& visit) {
  std::set<const Value*> indexed;
  for (const Input& input : inputs) {
    if (input.role != Role::kPosition) indexed.insert(input.tables.begin(), input.tables.end());
  }
  model.ForEachNode([&](const Node& node) {
    const auto [table, axes] = PartialRead(node);
    if (StoredTable(table) != nullptr && !indexed.contains(table)) visit(*table, axes);
  });
}

std::set<std::string_view> PositionTableBytes(const Model& model) {
  std::set<std::string_view> tables;
  ForEachPositionTable(model, FindRoles(model),
                       [&](const Value& table, const auto&) { tables.insert(StoredTable(&table)->bytes()); });
  return tables;
}

}  // namespace

std::set<int64_t> PositionTableLengths(const Model& model, std::span<const Input> inputs) {
  std::set<int64_t> lengths;
  ForEachPositionTable(model, inputs, [&](const Value& table, const std::vector<int64_t>& axes) {
    for (const int64_t axis : axes) lengths.insert(ConstantDim(&table, axis));
  });
  return lengths;
}

bool HaveSamePositionTables(const Model& model, const Model& other) {
  return std::ranges::includes(PositionTableBytes(other), PositionTableBytes(model));
}

Rows DifferingRows(std::span<const Input> inputs, std::span<const Input> others) {
  Rows rows;
  for (const Input& input : inputs) {
    const std::string& name = input.value->name();
    const auto other = std::ranges::find(others, name, [](const Input& one) { return one.value->name(); });
    if (other == others.end()) continue;
    for (const Value* table : input.tables) {
      const Tensor* ours = StoredTable(table);
      std::vector<const Tensor*> theirs(other->tables.size());
      std::ranges::transform(other->tables, theirs.begin(), StoredTable);
      std::erase_if(theirs, [&](const Tensor* one) { return !AreComparable(ours, one); });
      if (std::ranges::any_of(theirs, [&](const Tensor* one) { return *one == *ours; })) continue;
      for (const Tensor* one : theirs) {
        for (const int64_t row : Outliers(RowDistances(*ours, *one))) {
          if (row < input.table_size) rows[name].push_back(row);
        }
      }
    }
  }
  return rows;
}

}  // namespace onnx_fuse::inputs
