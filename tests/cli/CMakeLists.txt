foreach(name cli folder)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh
    $<TARGET_FILE:onnx-fuse> ${PROJECT_SOURCE_DIR}/testdata/example.onnx)
endforeach()
