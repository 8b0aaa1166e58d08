onnx_fuse_layer(loops
  SOURCES epilogue.cc hoist.cc indexing.cc loop.cc lower.cc normalize.cc stages.cc storage.cc
  DEPS onnx_fuse_machine onnx_fuse_program)
