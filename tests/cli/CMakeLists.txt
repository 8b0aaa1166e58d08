add_test(NAME cli COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cli_test.sh
  $<TARGET_FILE:onnx-fuse> ${PROJECT_SOURCE_DIR}/testdata/example.onnx)
