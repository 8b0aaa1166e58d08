// A model that generates one token a run, and is given back the cache that its last run made.
#ifndef ONNX_FUSE_SRC_INPUTS_DECODER_H_
#define ONNX_FUSE_SRC_INPUTS_DECODER_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/inputs/roles.h"
#include "src/inputs/shapes.h"

namespace onnx_fuse::inputs {

class Decoder {
 public:
  // Not set unless the model takes tokens, and an input of a dynamic length has a namesake among the outputs.
  static std::optional<Decoder> Of(const Model& model);

  // Empties the growing caches whose length is still open.
  void AskForPrompt(Constraints& constraints) const;
  // Whether nothing comes before these tokens, as far as the shapes are given.
  bool IsPrompt(const Shapes& shapes) const;
  bool IsPadded(const Feed& feed) const;
  // The run that follows, on the likeliest token. Not set if an output is missing.
  std::optional<Feed> Next(Feed feed, const Outputs& outputs) const;

 private:
  struct Cache {
    const Value* input;
    std::string output;
    int axis;    // Of the positions.
    bool grows;  // An encoder's keys do not: they may be as long as its states from the start.
  };

  Tensor NextTokens(const Tensor& tokens, const Outputs& outputs) const;

  std::vector<Input> inputs_;
  Input tokens_ = {};
  std::vector<Cache> caches_;
  const Value* logits_ = nullptr;
};

// Whether the model has a cache, or scores every token of its vocabulary.
bool GeneratesTokens(const Model& model);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_DECODER_H_
