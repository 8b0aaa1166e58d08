onnx_fuse_test(check SOURCES check_test.cc inputs_test.cc DEPS onnx_fuse_check onnx_fuse_test_support)
