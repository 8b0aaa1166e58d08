onnx_fuse_layer(runtime
  SOURCES constant_inputs.cc kernel.cc phases.cc prepared_inputs.cc run.cc task.cc
  DEPS onnx_fuse_elementwise onnx_fuse_loops onnx_fuse_machine onnx_fuse_plan onnx_fuse_program onnx_fuse_schedule)
set_source_files_properties(phases.cc task.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
