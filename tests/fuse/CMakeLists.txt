onnx_fuse_test(fuse SOURCES numerics_test.cc planner_test.cc products_test.cc DEPS onnx_fuse_test_support)
add_dependencies(fuse_test onnx_fuse_ops)
