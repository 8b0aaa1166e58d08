onnx_fuse_module(simplify
  SOURCES control_flow.cc dead_code.cc duplicates.cc evaluate.cc fold_constants.cc functions.cc gemms.cc growth.cc
    layouts.cc lazy_results.cc lift_constants.cc match.cc no_ops.cc pads.cc round_trips.cc scales.cc seals.cc sequences.cc
    shapes.cc weights.cc
  DEPS onnx_fuse_pass_manager onnx_fuse_program onnx_fuse_runner absl::crc32c)
