# A project of its own, for scripts/test-arm: the modules that need no library, built for AArch64.
cmake_minimum_required(VERSION 3.28)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
project(onnx_fuse_arm LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
enable_testing()

add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
add_compile_options(-O1)

# Only Highway's folder: the other headers beside it are for x86-64.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${HIGHWAY_HEADERS} ${PROJECT_BINARY_DIR}/include/hwy SYMBOLIC)
add_library(hwy::hwy INTERFACE IMPORTED)
target_include_directories(hwy::hwy INTERFACE ${PROJECT_BINARY_DIR}/include)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
include(${PROJECT_SOURCE_DIR}/cmake/targets.cmake)
foreach(folder src/program src/engine tests/program tests/engine tests/stress)
  add_subdirectory(${PROJECT_SOURCE_DIR}/${folder} ${folder})
endforeach()
# Emulation is slow.
set_tests_properties(stress DIRECTORY ${PROJECT_SOURCE_DIR}/tests/stress PROPERTIES ENVIRONMENT ONNX_FUSE_PROGRAMS=150)
