onnx_fuse_layer(plan SOURCES print.cc DEPS onnx_fuse_elementwise onnx_fuse_loops)
