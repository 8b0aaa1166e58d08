onnx_fuse_module(expand
  SOURCES expand.cc op_writer.cc rebuild.cc rebuild_decoders.cc rebuild_elementwise.cc rebuild_images.cc
    rebuild_products.cc runtime_fusions.cc spelled_attention.cc split_attention.cc
  DEPS onnx_fuse_fuse)
