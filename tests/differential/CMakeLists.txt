# A module, not test sources, so that the expected values are computed by optimized code.
onnx_fuse_module(random_graphs
  SOURCES array.cc draft.cc elementwise.cc encode.cc graphs.cc layouts.cc products.cc range.cc reductions.cc trial.cc
  DEPS onnx_fuse_passes)
set_source_files_properties(encode.cc graphs.cc layouts.cc products.cc reductions.cc trial.cc
  PROPERTIES COMPILE_OPTIONS -O1)
onnx_fuse_test(differential SOURCES differential_test.cc DEPS onnx_fuse_random_graphs)
add_dependencies(differential_test onnx_fuse_ops)
# The linker would otherwise take this file's unoptimized std::string for the whole process.
target_compile_options(differential_test PRIVATE -O1)
