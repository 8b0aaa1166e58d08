onnx_fuse_layer(schedule
  SOURCES feeders.cc group.cc grouping.cc legality.cc memory.cc nest.cc prefetching.cc profit.cc routines.cc schedule.cc tiling.cc
  DEPS onnx_fuse_attention onnx_fuse_blocked
    onnx_fuse_conv onnx_fuse_elementwise onnx_fuse_gather onnx_fuse_loops onnx_fuse_machine
    onnx_fuse_plan onnx_fuse_product onnx_fuse_recurrent)
