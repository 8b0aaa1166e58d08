onnx_fuse_test(ops SOURCES ops_test.cc DEPS onnx_fuse_test_support)
add_dependencies(ops_test onnx_fuse_ops)
