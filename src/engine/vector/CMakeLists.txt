add_library(onnx_fuse_vector INTERFACE)
target_link_libraries(onnx_fuse_vector INTERFACE onnx_fuse_machine)
# Only Highway's headers are used; its assertions would need its library.
target_include_directories(onnx_fuse_vector SYSTEM INTERFACE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(onnx_fuse_vector INTERFACE HWY_IS_DEBUG_BUILD=0)
