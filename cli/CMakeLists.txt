find_path(CLI11_INCLUDE_DIR CLI/App.hpp REQUIRED)
find_path(LIBYAML_INCLUDE_DIR yaml.h REQUIRED)
find_library(LIBYAML_LIBRARY NAMES libyaml.a yaml REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/cli/parser\\.cpp$")
# The core's objects are named because nothing refers to a file that only registers a question.
add_executable(jobcache ${sources} $<TARGET_OBJECTS:jobcache_objects>)
jobcache_unit_per_folder(jobcache)
target_include_directories(jobcache PRIVATE .)
file(GLOB embedded CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/plugins/templates/* print/assets/*
  console/assets/*)
jobcache_embed(jobcache embedded_files.hpp ${embedded})
target_include_directories(jobcache SYSTEM PRIVATE ${LIBYAML_INCLUDE_DIR} ${RE2_INCLUDE})
target_link_libraries(jobcache PRIVATE jobcache_conformance jobcache_bench jobcache_internal)

# CLI11 takes far longer to optimise than a command line takes to parse. It is linked after the core,
# or its unoptimised copies of std::string's functions would serve the whole program.
add_library(jobcache_parser STATIC parser.cpp)
target_compile_options(jobcache_parser PRIVATE -O0)
target_include_directories(jobcache_parser PRIVATE .)
target_include_directories(jobcache_parser SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(jobcache_parser PRIVATE jobcache_internal)
target_link_libraries(jobcache PRIVATE jobcache_parser)

# The libraries for HTTP are loaded through this module, and only when needed: see serve/net.hpp.
find_package(CURL 7.66 REQUIRED)
find_path(MICROHTTPD_INCLUDE_DIR microhttpd.h REQUIRED)
find_library(MICROHTTPD_LIBRARY microhttpd REQUIRED)
find_library(GNUTLS_LIBRARY gnutls REQUIRED)
add_library(jobcache_net MODULE serve/net_module.c)
set_target_properties(jobcache_net PROPERTIES PREFIX "" OUTPUT_NAME net
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/jobcache/net)
target_link_options(jobcache_net PRIVATE LINKER:--no-as-needed)
target_link_libraries(jobcache_net PRIVATE CURL::libcurl ${MICROHTTPD_LIBRARY} ${GNUTLS_LIBRARY})
target_include_directories(jobcache SYSTEM PRIVATE ${MICROHTTPD_INCLUDE_DIR} ${CURL_INCLUDE_DIRS})
add_dependencies(jobcache jobcache_net)

# Linked statically, the command starts faster and runs wherever the wheel is installed. Sanitizers
# need the shared libstdc++.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(jobcache PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
endif()
target_link_libraries(jobcache PRIVATE ${LIBYAML_LIBRARY})
