#include "passes/simplify/functions.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/seals.h"
#include "src/ir/editor.h"
#include "src/ir/infer.h"
#include "src/ir/proto.h"

namespace onnx_fuse {
namespace {

constexpr int kMaxCallDepth = 100;
constexpr int64_t kMaxInlinedNodes = 5'000'000;

using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Name = std::tuple<std::string, std::string, std::string>;  // Domain, name and overload.

Name Callee(const onnx::NodeProto& node) { return {node.domain(), node.op_type(), node.overload()}; }
Name Callee(const Node& node) {
  return {node.domain(), node.op_type(), Editor::Extras(node) ? Editor::Extras(node)->overload() : ""};
}
Name NameOf(const onnx::FunctionProto& function) {
  return {function.domain(), function.name(), function.overload()};
}

// An attribute that refers to one of the function's takes its value, or goes if it has none.
void BindAttributes(NodeList& nodes, const std::map<std::string, onnx::AttributeProto>& values) {
  for (onnx::NodeProto& node : nodes) {
    auto& attributes = *node.mutable_attribute();
    for (auto it = attributes.begin(); it != attributes.end();) {
      if (it->ref_attr_name().empty()) {
        if (it->has_g()) BindAttributes(*it->mutable_g()->mutable_node(), values);
        ++it;
      } else if (const auto value = values.find(it->ref_attr_name()); value != values.end()) {
        const std::string name = it->name();
        (*it++ = value->second).set_name(name);
      } else {
        it = attributes.erase(it);
      }
    }
  }
}

class Inliner {
 public:
  Inliner(Model& model, bool keep_kernels)
      : model_(model), keep_kernels_(keep_kernels), edited_(EditedFusedNodes(model)) {
    for (const onnx::FunctionProto& function : model.header().functions())
      functions_[NameOf(function)] = &function;
  }

  absl::Status Run() {
    ABSL_RETURN_IF_ERROR(MeasureCalls().status());
    const int64_t changes = model_.change_count();
    absl::Status status;
    for (int64_t before = -1;
         status.ok() && std::exchange(before, model_.change_count()) != model_.change_count();) {
      model_.ForEachNode([&](Node& node) {
        if (status.ok() && ShouldInline(node)) status = Inline(node);
      });
    }
    ABSL_RETURN_IF_ERROR(status);
    if (model_.change_count() != changes) InferGraph(model_.graph());
    return DropUncalled();
  }

 private:
  bool ShouldInline(const Node& node) const {
    const bool may_have_kernel =
        (node.domain() == kFusedDomain && !edited_.contains(&node)) || node.domain() == kMicrosoftDomain;
    return !node.domain().empty() && !(keep_kernels_ && may_have_kernel) && functions_.contains(Callee(node));
  }

  // The nodes that one call expands to. Fills sizes_ with the functions that it reaches.
  absl::StatusOr<double> Measure(const Name& name, int depth) {
    const auto function = functions_.find(name);
    if (function == functions_.end()) return 1;
    if (const auto known = sizes_.find(name); known != sizes_.end()) return known->second;
    if (depth > kMaxCallDepth) {
      return absl::InvalidArgumentError(absl::StrCat("the function '", std::get<1>(name),
                                                     "' calls itself, or calls nest more than ",
                                                     kMaxCallDepth, " deep"));
    }
    double size = 1;
    for (std::vector<const NodeList*> lists = {&function->second->node()}; !lists.empty();) {
      const NodeList& nodes = *lists.back();
      lists.pop_back();
      for (const onnx::NodeProto& node : nodes) {
        ABSL_ASSIGN_OR_RETURN(const double inner, Measure(Callee(node), depth + 1));
        size += inner;
        for (const onnx::AttributeProto& attribute : node.attribute()) lists.push_back(&attribute.g().node());
      }
    }
    return sizes_[name] = size;
  }

  absl::StatusOr<double> MeasureCalls() {
    sizes_.clear();
    double total = 0;
    for (const Graph* graph : model_.graphs()) {
      for (const Node* node : graph->nodes()) {
        ABSL_ASSIGN_OR_RETURN(const double size, Measure(Callee(*node), 0));
        if (ShouldInline(*node)) total += size;
      }
    }
    if (total <= kMaxInlinedNodes) return total;
    return absl::InvalidArgumentError(
        absl::StrCat("its functions expand to more than ", kMaxInlinedNodes, " nodes"));
  }

  absl::Status Inline(Node& call) {
    onnx::FunctionProto function = *functions_.at(Callee(call));
    if (call.inputs().size() > function.input_size() || call.outputs().size() > function.output_size()) {
      return absl::InvalidArgumentError(absl::StrCat("node '", call.name(), "' does not match its function"));
    }
    // ONNX requires a function's operators to be the same in its opsets and in the model's.
    for (const auto& opset : function.opset_import())
      model_.ImportOpset(opset.domain(), static_cast<int>(opset.version()));
    TensorTable table;
    const onnx::NodeProto proto = ExportNode(call, table);
    std::map<std::string, onnx::AttributeProto> values;
    for (const auto* attributes : {&function.attribute_proto(), &proto.attribute()}) {
      for (const onnx::AttributeProto& attribute : *attributes) values[attribute.name()] = attribute;
    }
    BindAttributes(*function.mutable_node(), values);
    ABSL_ASSIGN_OR_RETURN(Graph * body, ImportCall(function, table, call));
    std::vector<Value*> arguments = call.inputs();
    arguments.resize(function.input_size());
    Rewriter::Inline(call, *body, arguments);
    return absl::OkStatus();
  }

  // Also drops the imports of domains that only named those functions.
  absl::Status DropUncalled() {
    ABSL_RETURN_IF_ERROR(MeasureCalls().status());
    onnx::ModelProto& header = Editor::Header(model_);
    std::set<std::string> domains;
    google::protobuf::erase_if(*header.mutable_functions(), [&](const onnx::FunctionProto& function) {
      if (sizes_.contains(NameOf(function))) return false;
      domains.insert(function.domain());
      return true;
    });
    domains.erase("");
    model_.ForEachNode([&](const Node& node) { domains.erase(node.domain()); });
    for (const onnx::FunctionProto& function : header.functions()) {
      for (const auto& opset : function.opset_import()) domains.erase(opset.domain());
    }
    google::protobuf::erase_if(*header.mutable_opset_import(),
                               [&](const auto& opset) { return domains.contains(opset.domain()); });
    if (model_.opset(kFusedDomain) == 0) DropSeals(model_);
    return absl::OkStatus();
  }

  Model& model_;
  bool keep_kernels_;
  absl::flat_hash_set<const Node*> edited_;
  std::map<Name, const onnx::FunctionProto*> functions_;
  std::map<Name, double> sizes_;
};

}  // namespace

absl::Status InlineLocalFunctions(Model& model, bool keep_kernels) {
  return model.header().functions().empty() ? absl::OkStatus() : Inliner(model, keep_kernels).Run();
}

Pass InlineFunctions() {
  return {"inline-functions", "Inline the model's own functions", [](Model& model, PassContext& context) {
            return InlineLocalFunctions(model, context.options.target == Target::kFused);
          }};
}

}  // namespace onnx_fuse
