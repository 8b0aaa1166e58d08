#ifndef ONNX_FUSE_PASSES_SIMPLIFY_SCOPED_TABLE_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_SCOPED_TABLE_H_

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// A table whose entries are seen from the graph they were made in, and from its subgraphs.
template <typename Key, typename Entry>
class ScopedTable {
 public:
  void Set(const Graph& graph, Key key, Entry entry) {
    entries_[{&graph, std::move(key)}] = std::move(entry);
  }

  // The innermost entry, or null.
  const Entry* Find(const Graph& graph, const Key& key) const {
    for (const Graph* scope = &graph;; scope = &scope->parent()->graph()) {
      if (const auto it = entries_.find({scope, key}); it != entries_.end()) return &it->second;
      if (scope->parent() == nullptr) return nullptr;
    }
  }

 private:
  absl::flat_hash_map<std::pair<const Graph*, Key>, Entry> entries_;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_SCOPED_TABLE_H_
