onnx_fuse_test(program SOURCES program_test.cc DEPS onnx_fuse_program)
