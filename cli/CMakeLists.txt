add_executable(onnx-fuse fuse_command.cc main.cc terminal.cc)
target_link_libraries(onnx-fuse PRIVATE onnx_fuse_passes CLI11::CLI11 fmt::fmt)
target_compile_definitions(onnx-fuse PRIVATE ONNX_FUSE_VERSION="${PROJECT_VERSION}")
# Parsing flags is not hot, and CLI11 is slow to optimize.
target_compile_options(onnx-fuse PRIVATE -O0)
