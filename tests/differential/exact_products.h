#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_EXACT_PRODUCTS_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_EXACT_PRODUCTS_H_

#include <string>
#include <string_view>

namespace onnx_fuse::differential {

// Spells each MatMulInteger of a serialized model in int32, since without VNNI ONNX Runtime's own saturates
// on full-range signed weights. The programs of fused nodes stay as they are.
std::string WithExactProducts(std::string_view model);

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_EXACT_PRODUCTS_H_
