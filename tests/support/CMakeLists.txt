onnx_fuse_module(test_support SOURCES models.cc DEPS onnx_fuse_passes GTest::gtest)
target_compile_options(onnx_fuse_test_support PRIVATE -O0)
