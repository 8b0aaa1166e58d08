onnx_fuse_test(engine SOURCES math_test.cc run_test.cc DEPS onnx_fuse_runtime)
