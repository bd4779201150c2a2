# One program holds every target. The preset `fuzz` links it with libFuzzer; any other build gets a
# main() that runs the files it is given.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz ${sources} ../file/client.cpp)
target_link_libraries(fuzz PRIVATE jobcache_internal file_store)
target_sources(fuzz PRIVATE ${PROJECT_SOURCE_DIR}/returners/redis/location.cpp)
jobcache_unit_per_folder(fuzz)
set_source_files_properties(log.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # Not of the core.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=fuzzer")
  target_compile_definitions(fuzz PRIVATE WITH_LIBFUZZER)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_compile_options(fuzz PRIVATE -O0)
endif()
