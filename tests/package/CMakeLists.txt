# The package tests build the examples against the archive. This target only gives clang-tidy their flags.
add_library(example_sources OBJECT EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/examples/custom_pass/custom_pass.cc ${PROJECT_SOURCE_DIR}/examples/serve/serve.cc)
target_link_libraries(example_sources PRIVATE onnx_fuse)
target_include_directories(example_sources SYSTEM PRIVATE ${ONNX_FUSE_ORT_INCLUDE_DIR})
target_compile_definitions(example_sources PRIVATE OPS_LIBRARY="")
