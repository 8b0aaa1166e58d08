onnx_fuse_module(runner SOURCES session.cc DEPS absl::statusor absl::strings onnxruntime::onnxruntime)

# The worker links no ONNX Runtime: it loads the one that it is told to.
add_executable(onnx-fuse-worker channel.cc session.cc worker.cc)
target_include_directories(onnx-fuse-worker PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(onnx-fuse-worker PRIVATE absl::statusor absl::strings ${CMAKE_DL_LIBS})
set_target_properties(onnx-fuse-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/onnx_fuse)

onnx_fuse_module(workers SOURCES channel.cc runtime.cc DEPS onnx_fuse_io onnx_fuse_runner)
add_dependencies(onnx_fuse_workers onnx-fuse-worker)

foreach(target onnx_fuse_runner onnx-fuse-worker onnx_fuse_workers)
  target_include_directories(${target} SYSTEM PRIVATE ${ONNX_FUSE_ORT_INCLUDE_DIR})
endforeach()
