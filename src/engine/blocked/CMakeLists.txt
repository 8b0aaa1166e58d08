onnx_fuse_layer(blocked
  SOURCES gather.cc matmul.cc
  VECTOR_SOURCES float_patches.cc integer_patches.cc rounded_rows.cc
  DEPS onnx_fuse_gather onnx_fuse_loops onnx_fuse_machine onnx_fuse_product onnx_fuse_program onnx_fuse_vector)
