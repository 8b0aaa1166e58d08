onnx_fuse_module(simplify
  SOURCES dead_code.cc lift_constants.cc
  DEPS onnx_fuse_pass_manager onnx_fuse_runner)
