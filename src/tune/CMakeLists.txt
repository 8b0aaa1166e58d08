onnx_fuse_module(tune SOURCES layers.cc render.cc sensitivity.cc tune.cc workshop.cc
  DEPS onnx_fuse_check onnx_fuse_passes)
