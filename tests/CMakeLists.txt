# One folder per module under test.
add_subdirectory(runner)
