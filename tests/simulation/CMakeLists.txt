jobcache_add_test(simulation_test simulation_test.cpp alerts_test.cpp bases_test.cpp cluster.cpp world.cpp)
target_link_libraries(simulation_test PRIVATE jobcache_internal)
target_include_directories(simulation_test PRIVATE ..)
target_link_options(simulation_test PRIVATE "LINKER:--wrap=pwrite,--wrap=getpid")
set_target_properties(simulation_test PROPERTIES ENABLE_EXPORTS ON)

# The plugin `simulated` only leads back into the test program.
add_library(simulated_plugin MODULE entry.c)
target_link_libraries(simulated_plugin PRIVATE jobcache::sdk)
set_target_properties(simulated_plugin PROPERTIES
  PREFIX "" OUTPUT_NAME simulated LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(simulation_test simulated_plugin)
target_compile_definitions(simulation_test PRIVATE PLUGIN_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

# Each seed makes folders, which a disk would spend most of the time on syncing.
if(IS_DIRECTORY /dev/shm)
  set_tests_properties(simulation_test PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)
endif()
set_tests_properties(simulation_test PROPERTIES COST 10)  # The longest starts first.
