onnx_fuse_module(io
  SOURCES data_files.cc load.cc mapped_file.cc ops_library.cc save.cc staging.cc text.cc wire.cc
  DEPS onnx_fuse_ir absl::cleanup absl::no_destructor  ${CMAKE_DL_LIBS})
