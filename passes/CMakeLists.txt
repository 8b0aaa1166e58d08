onnx_fuse_module(pass_manager SOURCES manager.cc DEPS onnx_fuse_ir)

add_subdirectory(simplify)
add_subdirectory(fuse)
add_subdirectory(expand)
add_subdirectory(precision)

# The pipeline and the Fuse API.
onnx_fuse_module(passes SOURCES convert_opset.cc fuse.cc interface.cc loads.cc opset_changes.cc pipeline.cc DEPS onnx_fuse_expand onnx_fuse_fuse onnx_fuse_io onnx_fuse_precision onnx_fuse_simplify onnx_fuse_workers)
