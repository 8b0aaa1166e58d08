#include "src/engine/runtime/prepared_inputs.h"

#include <new>

namespace onnx_fuse::engine {

void PreparedInputs::Release::operator()(char* block) const {
  operator delete(block, std::align_val_t{kCacheLine});
}

const char* PreparedInputs::Find(const Preparation& preparation, const void* input) {
  if (!is_constant_[preparation.input]) return nullptr;
  const std::scoped_lock lock(mutex_);
  auto& made = made_[{preparation.value, preparation.reading, preparation.variant}];
  if (made == nullptr) {
    std::unique_ptr<char, Release> block(
        static_cast<char*>(operator new(preparation.bytes, std::align_val_t{kCacheLine})));
    preparation.make(input, block.get());
    made = std::move(block);
  }
  return made.get();
}

}  // namespace onnx_fuse::engine
