# A project of its own, for scripts/stage-arm: the ops library needs only headers, so it can be cross-compiled.
cmake_minimum_required(VERSION 3.28)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
project(onnx_fuse_aarch64 LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-O2 -DNDEBUG)

# Only these two of the HEADERS: the others are for x86-64.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${HEADERS}/hwy ${PROJECT_BINARY_DIR}/include/hwy SYMBOLIC)
add_library(hwy::hwy INTERFACE IMPORTED)
target_include_directories(hwy::hwy INTERFACE ${PROJECT_BINARY_DIR}/include)
find_path(ONNX_FUSE_ORT_INCLUDE_DIR onnxruntime_c_api.h PATHS ${HEADERS}
  PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_DEFAULT_PATH REQUIRED)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
include(${PROJECT_SOURCE_DIR}/cmake/targets.cmake)
foreach(folder src/program src/engine src/ops)
  add_subdirectory(${PROJECT_SOURCE_DIR}/${folder} ${folder})
endforeach()
target_link_options(onnx_fuse_ops PRIVATE LINKER:--no-undefined)
