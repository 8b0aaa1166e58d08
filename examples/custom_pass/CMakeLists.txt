cmake_minimum_required(VERSION 3.18)
project(custom_pass LANGUAGES CXX)

find_package(onnx_fuse 0.2 REQUIRED)

add_executable(custom_pass custom_pass.cc)
target_link_libraries(custom_pass PRIVATE onnx_fuse::onnx_fuse)
