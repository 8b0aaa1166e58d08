onnx_fuse_module(precision
  SOURCES float16.cc int4.cc int4_weights.cc int8.cc int8_weights.cc matrix_readers.cc pointwise.cc
  DEPS onnx_fuse_fuse onnx_fuse_ir onnx_fuse_program onnx_fuse_simplify)
set_source_files_properties(float16.cc int8_weights.cc PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(int4_weights.cc PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-trapping-math")
