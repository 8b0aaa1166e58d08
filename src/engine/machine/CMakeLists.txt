onnx_fuse_layer(machine SOURCES machine.cc DEPS onnx_fuse_program)
