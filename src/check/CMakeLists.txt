onnx_fuse_module(check
  SOURCES bench.cc check.cc compare.cc divergence.cc edits.cc interface.cc json.cc outputs.cc profile.cc render.cc
    subject.cc traits.cc
  DEPS onnx_fuse_document onnx_fuse_inputs onnx_fuse_io onnx_fuse_runner)
