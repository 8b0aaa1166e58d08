# One folder per module, in dependency order.
add_subdirectory(program)
add_subdirectory(ir)
add_subdirectory(io)
add_subdirectory(runner)
