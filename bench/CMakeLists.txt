add_executable(interpreter_bench EXCLUDE_FROM_ALL interpreter.cc)
target_link_libraries(interpreter_bench PRIVATE onnx_fuse_kernels hwy::hwy)
target_compile_options(interpreter_bench PRIVATE -O3 -march=native -ffp-contract=off)
