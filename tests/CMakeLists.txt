# One folder per module under test.
add_subdirectory(support)
add_subdirectory(runner)
add_subdirectory(report)
add_subdirectory(check)
add_subdirectory(package)
