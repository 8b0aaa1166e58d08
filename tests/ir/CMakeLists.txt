onnx_fuse_test(ir SOURCES ir_test.cc DEPS onnx_fuse_test_support)
