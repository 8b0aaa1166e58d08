add_library(test_ops MODULE test_ops.cc)
target_include_directories(test_ops SYSTEM PRIVATE ${ONNX_FUSE_ORT_INCLUDE_DIR})

onnx_fuse_test(check
  SOURCES check_test.cc control_flow_test.cc decoder_test.cc gates_test.cc inputs_test.cc rounding_test.cc
    runtime_test.cc tune_test.cc
  DEPS onnx_fuse_tune onnx_fuse_test_support)
target_compile_definitions(check_test PRIVATE ONNX_FUSE_TEST_OPS="$<TARGET_FILE:test_ops>")
add_dependencies(check_test onnx_fuse_ops test_ops)
