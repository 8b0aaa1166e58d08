# The layers, lowest first. docs/architecture.md says what each does.

# Contraction would make a × b - a × b nonzero, and Sqrt of it NaN. The interpreter needs its tail calls in
# every build.
set(vector_options -O2 -ffp-contract=off -Wno-psabi)
if("${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE}" MATCHES "sanitize=[^ ]*address")
  # Only their memory accesses are checked. Checks on each inlined vector temporary take minutes to compile.
  list(APPEND vector_options -fno-sanitize=undefined -fno-sanitize-address-use-after-scope -g0)
endif()

# As onnx_fuse_module. The VECTOR_SOURCES are those that Highway compiles once for each vector width.
function(onnx_fuse_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;VECTOR_SOURCES;DEPS")
  onnx_fuse_module(${name} SOURCES ${arg_SOURCES} ${arg_VECTOR_SOURCES} DEPS ${arg_DEPS})
  set_source_files_properties(${arg_VECTOR_SOURCES} PROPERTIES COMPILE_OPTIONS "${vector_options}")
endfunction()

foreach(layer machine vector loops elementwise product conv recurrent gather blocked attention plan schedule runtime)
  add_subdirectory(${layer})
endforeach()
