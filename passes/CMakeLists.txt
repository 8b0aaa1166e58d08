onnx_fuse_module(pass_manager SOURCES manager.cc DEPS onnx_fuse_ir)

add_subdirectory(simplify)

# The pipeline and the Fuse API.
onnx_fuse_module(passes SOURCES convert_opset.cc fuse.cc interface.cc pipeline.cc DEPS onnx_fuse_io onnx_fuse_simplify)
