onnx_fuse_module(analysis SOURCES nodes.cc DEPS onnx_fuse_ir onnx_fuse_program)
