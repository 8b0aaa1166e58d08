onnx_fuse_module(inputs
  SOURCES cases.cc containers.cc decoder.cc feed.cc files.cc npz.cc roles.cc shapes.cc sizes.cc tables.cc values.cc
  DEPS onnx_fuse_analysis onnx_fuse_simplify absl::cleanup hwy::hwy miniz::miniz)
