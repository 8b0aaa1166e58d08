onnx_fuse_test(expand SOURCES expand_test.cc DEPS onnx_fuse_test_support)
