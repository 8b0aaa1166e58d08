onnx_fuse_test(runner SOURCES session_test.cc DEPS onnx_fuse_runner ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
