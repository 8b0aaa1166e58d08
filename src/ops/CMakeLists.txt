add_library(onnx_fuse_ops SHARED census.cc fused_node.cc register.cc session_host.cc shared_kernels.cc)
target_include_directories(onnx_fuse_ops SYSTEM PRIVATE ${ONNX_FUSE_ORT_INCLUDE_DIR})
target_link_libraries(onnx_fuse_ops PRIVATE onnx_fuse_machine onnx_fuse_program onnx_fuse_runtime)
# It lives in other people's processes: it exports only its C functions, and brings its own C++ runtime. It stays loaded,
# because ONNX Runtime's threads may outlive the session that loaded it.
target_link_options(onnx_fuse_ops PRIVATE
  -static-libstdc++ -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections LINKER:-z,nodelete)
set_target_properties(onnx_fuse_ops PROPERTIES SKIP_BUILD_RPATH ON LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
