onnx_fuse_layer(recurrent
  SOURCES recurrent.cc
  VECTOR_SOURCES gates.cc
  DEPS onnx_fuse_loops onnx_fuse_machine onnx_fuse_product onnx_fuse_program onnx_fuse_vector)
