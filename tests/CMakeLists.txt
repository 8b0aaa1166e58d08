# One folder per module under test.
add_subdirectory(support)
add_subdirectory(runner)
