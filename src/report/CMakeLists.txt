foreach(file page.html page.css widgets.js drawing.js time.js page.js)
  file(READ page/${file} ${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${file})
endforeach()
configure_file(page.h.in generated/src/report/page.h @ONLY)

onnx_fuse_module(report
  SOURCES advice.cc headroom.cc json.cc prose.cc regions.cc render.cc report.cc stops.cc traffic.cc
  DEPS onnx_fuse_analysis onnx_fuse_document onnx_fuse_inputs onnx_fuse_io)
target_include_directories(onnx_fuse_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
