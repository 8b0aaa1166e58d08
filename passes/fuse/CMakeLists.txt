onnx_fuse_module(fuse
  SOURCES attention.cc blocked_weights.cc builder.cc candidates.cc channels_last.cc functions.cc
    fuse_regions.cc gain.cc hand_over.cc idioms.cc lower.cc packing.cc regions.cc requantize.cc
    round_operands.cc runtime_strengths.cc spared.cc standard_ops.cc tie_weights.cc tied_lookups.cc
    translate.cc translate_attention.cc translate_blocked.cc translate_einsum.cc translate_elementwise.cc
    translate_images.cc translate_layouts.cc translate_products.cc translate_quantized.cc
    translate_recurrent.cc translate_reductions.cc weighted.cc
  DEPS onnx_fuse_ir onnx_fuse_program onnx_fuse_simplify hwy::hwy)
