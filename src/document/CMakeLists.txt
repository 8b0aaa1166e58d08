onnx_fuse_module(document
  SOURCES document.cc escape.cc
  DEPS absl::strings fmt::fmt nlohmann_json::nlohmann_json utf8_range::utf8_validity)
