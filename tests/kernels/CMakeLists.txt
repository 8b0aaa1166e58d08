onnx_fuse_test(kernels SOURCES math_test.cc run_test.cc DEPS onnx_fuse_kernels)
