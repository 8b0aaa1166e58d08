onnx_fuse_module(inputs
  SOURCES cases.cc feed.cc files.cc npz.cc roles.cc shapes.cc values.cc
  DEPS onnx_fuse_analysis absl::cleanup hwy::hwy miniz::miniz)
