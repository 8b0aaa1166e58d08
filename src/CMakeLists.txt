# One folder per module, in dependency order.
add_subdirectory(program)
add_subdirectory(runner)
