find_path(CLI11_INCLUDE_DIR CLI/App.hpp REQUIRED)
find_path(YAML_CPP_INCLUDE_DIR yaml-cpp/parser.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/cli/parser\\.cpp$")
# The core's objects are named because nothing refers to a file that only registers a question.
add_executable(jobcache ${sources} $<TARGET_OBJECTS:jobcache_objects>)
target_include_directories(jobcache PRIVATE .)
target_include_directories(jobcache SYSTEM PRIVATE ${YAML_CPP_INCLUDE_DIR})
file(GLOB templates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/plugins/templates/*)
jobcache_embed(jobcache plugin_templates.hpp ${templates})
target_link_libraries(jobcache PRIVATE jobcache_conformance jobcache_bench jobcache_internal)

# CLI11 takes far longer to optimise than a command line takes to parse. It is linked after the core,
# or its unoptimised copies of std::string's functions would serve the whole program.
add_library(jobcache_parser STATIC parser.cpp)
target_compile_options(jobcache_parser PRIVATE -O0)
target_include_directories(jobcache_parser PRIVATE .)
target_include_directories(jobcache_parser SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(jobcache_parser PRIVATE jobcache_internal)
target_link_libraries(jobcache PRIVATE jobcache_parser)

# Linked statically, the command starts faster and runs wherever the wheel is installed. Sanitizers
# need the shared libstdc++.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  find_library(YAML_CPP_LIBRARY yaml-cpp REQUIRED)
else()
  find_library(YAML_CPP_LIBRARY NAMES libyaml-cpp.a yaml-cpp REQUIRED)
  target_link_options(jobcache PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
endif()
target_link_libraries(jobcache PRIVATE ${YAML_CPP_LIBRARY})
