onnx_fuse_layer(attention
  SOURCES append.cc routine.cc spelled.cc stages.cc
  VECTOR_SOURCES few_queries.cc many_queries.cc rotary.cc softmax.cc
  DEPS onnx_fuse_loops onnx_fuse_machine onnx_fuse_product onnx_fuse_program onnx_fuse_vector)
