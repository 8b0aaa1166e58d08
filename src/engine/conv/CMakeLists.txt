onnx_fuse_layer(conv
  SOURCES channelwise.cc conv.cc direct.cc image_routine.cc resample.cc winograd.cc
  VECTOR_SOURCES narrow.cc pixels.cc sliding.cc winograd_transforms.cc
  DEPS onnx_fuse_loops onnx_fuse_machine onnx_fuse_product onnx_fuse_program onnx_fuse_vector)
