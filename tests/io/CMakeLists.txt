onnx_fuse_test(io SOURCES io_test.cc save_test.cc DEPS onnx_fuse_test_support)
