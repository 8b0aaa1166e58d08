onnx_fuse_test(simplify SOURCES constants_test.cc shapes_test.cc structure_test.cc DEPS onnx_fuse_test_support)
