onnx_fuse_module(fuse
  SOURCES attention.cc builder.cc candidates.cc functions.cc fuse_regions.cc gain.cc idioms.cc lower.cc packing.cc
    regions.cc round_operands.cc runtime_strengths.cc standard_ops.cc translate.cc translate_elementwise.cc
    translate_layouts.cc translate_products.cc translate_reductions.cc
  DEPS onnx_fuse_program onnx_fuse_simplify)
