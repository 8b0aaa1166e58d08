onnx_fuse_module(io
  SOURCES data_files.cc links.cc load.cc mapped_file.cc model_folder.cc ops_library.cc required_library.cc
    save.cc staged_folder.cc staging.cc text.cc wire.cc
  DEPS onnx_fuse_ir onnx_fuse_program absl::cleanup absl::no_destructor  ${CMAKE_DL_LIBS})
