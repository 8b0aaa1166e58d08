# One static library per module, named onnx_fuse_NAME. DEPS lists what it may use.
function(onnx_fuse_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_library(onnx_fuse_${name} STATIC ${arg_SOURCES})
  target_include_directories(onnx_fuse_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(onnx_fuse_${name} PUBLIC ${arg_DEPS})
endfunction()

# One GoogleTest program per module, named NAME_test.
function(onnx_fuse_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_DEPS} GTest::gmock_main)
  target_compile_definitions(${name}_test PRIVATE ONNX_FUSE_TESTDATA="${PROJECT_SOURCE_DIR}/testdata")
  # Test bodies are not hot, and optimizing GoogleTest's macros triples their build time.
  target_compile_options(${name}_test PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()
