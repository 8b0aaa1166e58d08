# Free of ONNX Runtime, whose own threads ThreadSanitizer cannot follow.
onnx_fuse_test(stress SOURCES stress_test.cc DEPS onnx_fuse_reference)
