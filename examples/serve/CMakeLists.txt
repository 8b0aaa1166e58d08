cmake_minimum_required(VERSION 3.18)
project(serve LANGUAGES CXX)

find_package(onnx_fuse 0.2 REQUIRED)

# Serving needs only ONNX Runtime, which may be your own, and the path of the ops library.
add_executable(serve serve.cc)
target_compile_features(serve PRIVATE cxx_std_17)
target_link_libraries(serve PRIVATE onnx_fuse::onnxruntime)
target_compile_definitions(serve PRIVATE OPS_LIBRARY="$<TARGET_FILE:onnx_fuse::ops>")
