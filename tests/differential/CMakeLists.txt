# A module, not test sources, so that the expected values are computed by optimized code.
set(moves convolutions.cc graphs.cc layouts.cc microsoft.cc products.cc quantized.cc reductions.cc sampling.cc)
onnx_fuse_module(random_graphs
  SOURCES ${moves} array.cc draft.cc elementwise.cc encode.cc exact_products.cc range.cc shapes.cc trial.cc windows.cc
  DEPS onnx_fuse_passes)
set_source_files_properties(${moves} encode.cc shapes.cc trial.cc PROPERTIES COMPILE_OPTIONS -O1)
onnx_fuse_test(differential SOURCES differential_test.cc DEPS onnx_fuse_random_graphs)
add_dependencies(differential_test onnx_fuse_ops)
# The linker would otherwise take this file's unoptimized std::string for the whole process.
target_compile_options(differential_test PRIVATE -O1)

add_executable(write_graphs write_graphs.cc)
target_link_libraries(write_graphs PRIVATE onnx_fuse_random_graphs)
