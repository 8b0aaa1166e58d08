# One folder per module, in dependency order.
add_subdirectory(runner)
