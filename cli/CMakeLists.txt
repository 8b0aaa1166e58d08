add_executable(onnx-fuse check_command.cc check_folder.cc files.cc folders.cc fuse_command.cc fuse_folder.cc fuse_model.cc
  main.cc report_command.cc terminal.cc tune_command.cc tune_folder.cc)
target_link_libraries(onnx-fuse PRIVATE onnx_fuse_check onnx_fuse_passes onnx_fuse_report onnx_fuse_tune CLI11::CLI11 fmt::fmt)
