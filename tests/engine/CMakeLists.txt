# A module, not test sources, so that the expected values are computed by optimized code.
onnx_fuse_module(reference
  SOURCES reference/decoders.cc
    reference/elementwise.cc reference/images.cc reference/random_programs.cc reference/reference.cc
    reference/recurrent.cc reference/trial.cc
  DEPS onnx_fuse_runtime)
onnx_fuse_test(engine SOURCES attention_test.cc blocked_test.cc conv_test.cc math_test.cc run_test.cc DEPS onnx_fuse_reference)
