onnx_fuse_module(program SOURCES describe.cc program.cc shapes.cc text.cc windows.cc)
