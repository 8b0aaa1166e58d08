onnx_fuse_module(analysis SOURCES nodes.cc weights.cc DEPS onnx_fuse_ir onnx_fuse_program)
