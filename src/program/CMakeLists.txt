onnx_fuse_module(program SOURCES decoder_ops.cc describe.cc program.cc recurrence.cc shapes.cc softmax.cc
  text.cc windows.cc)
