#ifndef ONNX_FUSE_SRC_IR_MODEL_STATE_H_
#define ONNX_FUSE_SRC_IR_MODEL_STATE_H_

#include <deque>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "onnx/onnx_pb.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

class NameTable {
 public:
  void Reserve(const std::string& name) { names_.try_emplace(name); }

  std::string Claim(const std::string& name) {
    return std::exchange(names_[name].claimed, true) ? Fresh(name) : name;
  }

  std::string Fresh(std::string_view hint) {
    std::string name(hint);
    while (!names_.try_emplace(name, Entry{.claimed = true}).second) {
      name = absl::StrCat(hint, "_", ++names_[hint].last_suffix);
    }
    return name;
  }

 private:
  struct Entry {
    bool claimed = false;
    int last_suffix = 0;
  };
  absl::flat_hash_map<std::string, Entry> names_;
};

struct Model::State {
  onnx::ModelProto header;
  std::deque<Graph> graphs;  // The first is the main graph.
  std::deque<Node> nodes;
  std::deque<Value> values;
  NameTable value_names;
  NameTable node_names;
  int64_t node_count = 0;
  int64_t change_count = 0;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_MODEL_STATE_H_
