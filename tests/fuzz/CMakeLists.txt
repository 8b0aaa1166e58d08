# NAME_fuzzer is a libFuzzer program under scripts/fuzz. Other builds only compile it, to keep it working.
function(onnx_fuse_fuzzer name)
  if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
    add_executable(${name}_fuzzer ${name}_fuzzer.cc)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${name}_fuzzer.cc)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
endfunction()

onnx_fuse_fuzzer(loader onnx_fuse_passes)
onnx_fuse_fuzzer(program onnx_fuse_reference)
