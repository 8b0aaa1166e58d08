# Run at install time: copies the shared libraries that `program` loads, but for the C library's own.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program}
  RESOLVED_DEPENDENCIES_VAR libraries
  CONFLICTING_DEPENDENCIES_PREFIX conflicts
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|rt)\\.so")
# A prefix behind a symbolic link gives one library two paths.
foreach(name IN LISTS conflicts_FILENAMES)
  list(GET conflicts_${name} 0 library)
  list(APPEND libraries ${library})
endforeach()

# Each is a plain file under the name that it is loaded by, since a wheel cannot hold symbolic links.
set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/onnx_fuse)
file(MAKE_DIRECTORY ${folder})
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${folder}/${name})
endforeach()
