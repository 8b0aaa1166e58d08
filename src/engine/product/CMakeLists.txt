file(GLOB micro_kernels CONFIGURE_DEPENDS kernels/*.cc)
onnx_fuse_layer(product
  SOURCES destination.cc matmul.cc matrix_routine.cc micro_kernel.cc multiply.cc zero_points.cc
  VECTOR_SOURCES computed_operands.cc hadamard.cc row_converter.cc ${micro_kernels}
  DEPS onnx_fuse_loops onnx_fuse_machine onnx_fuse_program onnx_fuse_vector)
set_source_files_properties(zero_points.cc PROPERTIES COMPILE_OPTIONS -O3)
