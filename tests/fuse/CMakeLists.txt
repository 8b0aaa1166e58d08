onnx_fuse_test(fuse SOURCES decoders_test.cc conv_test.cc numerics_test.cc planner_test.cc products_test.cc quantized_test.cc
  recurrent_test.cc
  DEPS onnx_fuse_test_support)
add_dependencies(fuse_test onnx_fuse_ops)
