onnx_fuse_layer(gather SOURCES gather.cc DEPS onnx_fuse_loops onnx_fuse_program)
