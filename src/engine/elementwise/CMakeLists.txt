if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # These keep a stack frame out of each step, and its loads in address order.
  list(APPEND vector_options -maccumulate-outgoing-args -fno-schedule-insns2)
endif()
onnx_fuse_layer(elementwise
  SOURCES codegen.cc native.cc
  VECTOR_SOURCES interpreter.cc
  DEPS onnx_fuse_loops onnx_fuse_machine onnx_fuse_program onnx_fuse_vector)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_package(xbyak CONFIG REQUIRED)
  target_link_libraries(onnx_fuse_elementwise PRIVATE xbyak::xbyak)
endif()
