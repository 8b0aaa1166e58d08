// Any program and shapes must give an error, or the result of the reference. Run it with scripts/fuzz.

#include <cstdlib>
#include <iostream>

#include "tests/engine/reference/random_programs.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string fault = onnx_fuse::engine::TryBytes({reinterpret_cast<const char*>(data), size}).fault;
  if (fault.empty()) return 0;
  std::cerr << fault;
  std::abort();
}
