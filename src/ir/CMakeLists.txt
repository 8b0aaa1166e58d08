onnx_fuse_module(ir
  SOURCES attention_rules.cc
    contents_rules.cc  dim.cc editor.cc einsum_rule.cc export.cc graph.cc import.cc infer.cc layout_rules.cc
    math_rules.cc metadata.cc onnx_rules.cc operands.cc print.cc reshape_rule.cc rewriter.cc size_meetings.cc tensor.cc tensor_proto.cc type.cc
    verify.cc
  DEPS absl::flat_hash_map absl::flat_hash_set absl::overload absl::status_macros absl::statusor absl::strings
    fmt::fmt hwy::hwy ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
