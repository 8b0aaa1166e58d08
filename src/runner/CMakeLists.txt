onnx_fuse_module(runner SOURCES session.cc DEPS absl::statusor absl::strings onnxruntime::onnxruntime)
target_include_directories(onnx_fuse_runner SYSTEM PRIVATE ${ONNX_FUSE_ORT_INCLUDE_DIR})
