#include "passes/fuse/hand_over.h"

#include <algorithm>
#include <map>

#include "onnx_fuse/rewriter.h"
#include "passes/fuse/channels_last.h"
#include "passes/fuse/weighted.h"

namespace onnx_fuse::fuse {
namespace {

// Makes the region read `to` in place of `from`. A recomputed node may serve others too, so it is copied.
void Reroute(Region& region, Value* from, Value* to) {
  for (Node*& node : region) {
    if (std::ranges::count(node->inputs(), from) == 0) continue;
    std::vector<Value*> inputs = node->inputs();
    std::ranges::replace(inputs, from, to);
    if (IsRecomputed(*node)) {
      Value* const widened = node->output();
      node = &Rewriter(*node).Add({node->op_type(), node->domain(), inputs, node->attributes()});
      Reroute(region, widened, node->output());
      continue;
    }
    for (size_t i = 0; i < inputs.size(); ++i) Rewriter::SetInput(*node, i, inputs[i]);
  }
}

// Shape(x) → Gather(Shape(the transposed x))
void ReadShapeFrom(Node& shape, Value* last) {
  const std::vector<int64_t> order = ToChannelsFirst(last->rank());
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t axis = shape.Int(name, fallback);
    return order.begin() + std::clamp<int64_t>(axis < 0 ? axis + last->rank() : axis, 0, last->rank());
  };
  const auto start = bound("start", 0);
  Rewriter rewriter(shape);
  Rewriter::Replace(
      shape.output(),
      rewriter.Op("Gather", {rewriter.Op("Shape", {last}),
                             rewriter.Ints({start, std::max(start, bound("end", last->rank()))})}));
}

}  // namespace

void HandOverChannelsLast(std::vector<Region>& regions, Candidates& candidates) {
  std::vector<std::pair<Value*, Region*>> images;
  std::multimap<const Value*, Region*> readers;
  for (Region& region : regions) {
    if (!HasImageOp(region)) continue;
    for (Value* value : OutputsOf(region)) {
      // A quantized image comes with its scale and zero point.
      if (candidates.ProducerOf(value)->is_image && value->rank() > 0) images.emplace_back(value, &region);
    }
    for (const Node* node : region) {
      for (const Value* input : node->inputs()) readers.emplace(input, &region);
    }
  }
  for (const auto& [image, maker] : images) {
    const auto transposed = [](Node& beside, Value* value, std::vector<int64_t> order) {
      return Rewriter(beside).Op("Transpose", {value}, {{"perm", std::move(order)}});
    };
    const auto last = [&] {
      if (!maker->back()->Is("Transpose") || maker->back()->input(0) != image ||
          *maker->back()->Ints("perm") != ToChannelsLast(image->rank()))
        maker->push_back(transposed(*image->producer(), image, ToChannelsLast(image->rank()))->producer());
      return maker->back()->output();
    };
    const Region* previous = nullptr;
    for (auto [next, end] = readers.equal_range(image); next != end; ++next) {
      Region& reader = *next->second;
      if (&reader == maker || std::exchange(previous, &reader) == &reader) continue;
      Value* const first = transposed(*image->producer(), last(), ToChannelsFirst(image->rank()));
      Reroute(reader, image, first);
      reader.insert(reader.begin(), first->producer());
    }
    for (const Use& use : std::vector(image->uses())) {
      if (use.node->Is("Shape") && use.node->output() != nullptr) ReadShapeFrom(*use.node, last());
    }
  }
}

}  // namespace onnx_fuse::fuse
