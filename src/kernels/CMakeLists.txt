onnx_fuse_module(kernels
  SOURCES codegen.cc grouping.cc indexing.cc interpreter.cc isa.cc kernel.cc loop.cc lower.cc multiply.cc nest.cc
    plan.cc prefetching.cc run.cc storage.cc tiling.cc
  DEPS onnx_fuse_program)
# Only Highway's headers are used; its assertions would need its library.
target_include_directories(onnx_fuse_kernels SYSTEM PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(onnx_fuse_kernels PRIVATE HWY_IS_DEBUG_BUILD=0)
# Contraction would make a × b - a × b nonzero, and Sqrt of it NaN. The interpreter needs its tail calls in
# every build.
set(vector_options -O2 -ffp-contract=off -Wno-psabi)
if("${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE}" MATCHES "sanitize=[^ ]*address")
  # Only their memory accesses are checked. Checks on each inlined vector temporary take minutes to compile.
  list(APPEND vector_options -fno-sanitize=undefined -fno-sanitize-address-use-after-scope -g0)
endif()
set_source_files_properties(run.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
set_source_files_properties(multiply.cc PROPERTIES COMPILE_OPTIONS "${vector_options}")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # These keep a stack frame out of each step, and its loads in address order.
  list(APPEND vector_options -maccumulate-outgoing-args -fno-schedule-insns2)
endif()
set_source_files_properties(interpreter.cc PROPERTIES COMPILE_OPTIONS "${vector_options}")
