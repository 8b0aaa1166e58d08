# onnx_fuse::onnx_fuse    the C++ API, with the Abseil that it was built with
# onnx_fuse::ops          the ops library, to register with ONNX Runtime by its path
# onnx_fuse::onnxruntime  the bundled ONNX Runtime, for programs that bring none
# onnx_fuse::cli          the onnx-fuse program
if(TARGET onnx_fuse::onnx_fuse)
  return()
endif()

function(_onnx_fuse_import prefix)
  set(bundled "${prefix}/lib/onnx_fuse")
  # The bundled libraries need a C++ runtime at least as new as their own.
  file(GLOB runtime "${bundled}/libstdc++.so.*" "${bundled}/libgcc_s.so.*")
  file(GLOB abseil "${bundled}/libabsl_*")

  add_library(onnx_fuse::onnx_fuse SHARED IMPORTED)
  set_target_properties(onnx_fuse::onnx_fuse PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/libonnx_fuse.so"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include;${prefix}/include/onnx_fuse/bundled"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_LINK_LIBRARIES "${abseil};${runtime}")

  add_library(onnx_fuse::ops MODULE IMPORTED)
  set_target_properties(onnx_fuse::ops PROPERTIES IMPORTED_LOCATION "${prefix}/lib/libonnx_fuse_ops.so")

  add_library(onnx_fuse::onnxruntime SHARED IMPORTED)
  set_target_properties(onnx_fuse::onnxruntime PROPERTIES
    IMPORTED_LOCATION "${bundled}/libonnxruntime.so.1"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include/onnx_fuse/onnxruntime"
    INTERFACE_LINK_LIBRARIES "${runtime}")

  add_executable(onnx_fuse::cli IMPORTED)
  set_target_properties(onnx_fuse::cli PROPERTIES IMPORTED_LOCATION "${prefix}/bin/onnx-fuse")
endfunction()

get_filename_component(_onnx_fuse_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
_onnx_fuse_import("${_onnx_fuse_prefix}")
unset(_onnx_fuse_prefix)
