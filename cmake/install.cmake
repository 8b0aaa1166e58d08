# The public API as one shared library, and an installation that holds all that it needs.
set(api_modules onnx_fuse_tune onnx_fuse_check onnx_fuse_report onnx_fuse_passes onnx_fuse_pass_manager onnx_fuse_io onnx_fuse_ir)
list(JOIN api_modules "," whole_archives)
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(onnx_fuse SHARED ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(onnx_fuse PRIVATE ${api_modules} PUBLIC absl::statusor)
target_include_directories(onnx_fuse INTERFACE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(onnx_fuse PROPERTIES LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,${whole_archives}")

# The libraries of others go into a folder of their own, where they shadow nothing on the system.
set_target_properties(onnx-fuse PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/onnx_fuse")
set_target_properties(onnx_fuse PROPERTIES INSTALL_RPATH "$ORIGIN/onnx_fuse")
install(TARGETS onnx-fuse onnx_fuse_ops RUNTIME DESTINATION bin COMPONENT runtime LIBRARY DESTINATION lib COMPONENT runtime)
set_target_properties(onnx-fuse-worker PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS onnx-fuse-worker RUNTIME DESTINATION lib/onnx_fuse COMPONENT runtime)
install(FILES LICENSE NOTICE DESTINATION share/doc/onnx-fuse COMPONENT runtime)
install(CODE "set(program \"$<TARGET_FILE:onnx-fuse>\")" COMPONENT runtime)
install(SCRIPT cmake/bundle.cmake COMPONENT runtime)

install(TARGETS onnx_fuse LIBRARY DESTINATION lib COMPONENT development)
install(DIRECTORY include/onnx_fuse DESTINATION include COMPONENT development)
find_path(ONNX_FUSE_ABSL_INCLUDE_DIR absl/status/status.h REQUIRED)
install(DIRECTORY ${ONNX_FUSE_ABSL_INCLUDE_DIR}/absl DESTINATION include/onnx_fuse/bundled COMPONENT development)
file(GLOB ort_headers ${ONNX_FUSE_ORT_INCLUDE_DIR}/onnxruntime_*.h)
install(FILES ${ort_headers} DESTINATION include/onnx_fuse/onnxruntime COMPONENT development)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(onnx_fuse-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/onnx_fuse-config.cmake ${PROJECT_BINARY_DIR}/onnx_fuse-config-version.cmake
  DESTINATION lib/cmake/onnx_fuse COMPONENT development)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/onnx-fuse COMPONENT development OPTIONAL)
install(DIRECTORY docs examples DESTINATION share/doc/onnx-fuse COMPONENT development)
