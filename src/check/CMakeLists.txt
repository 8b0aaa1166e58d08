onnx_fuse_module(check
  SOURCES accuracy.cc baseline.cc bench.cc check.cc compare.cc control_flow.cc divergence.cc edits.cc findings.cc
    gates.cc inner_checks.cc interface.cc json.cc opening.cc outputs.cc profile.cc referee.cc render.cc render_bench.cc scratch.cc subject.cc
    timing.cc traits.cc twins.cc unrounded.cc
  DEPS onnx_fuse_document onnx_fuse_inputs onnx_fuse_io onnx_fuse_workers hwy::hwy)
