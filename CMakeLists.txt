cmake_minimum_required(VERSION 3.25)
project(jobcache VERSION 0.2.0 LANGUAGES C CXX DESCRIPTION "A job cache for Salt masters")

set(JOBCACHE_BACKENDS "file;sqlite;postgres;redis;http;jsonl" CACHE STRING
  "The plugins to build; one whose library is missing is left out")
option(JOBCACHE_COMMAND "Build the jobcache command" ${PROJECT_IS_TOP_LEVEL})
option(JOBCACHE_TESTS "Build the tests" OFF)
option(JOBCACHE_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
  -fno-semantic-interposition $<$<BOOL:${JOBCACHE_WERROR}>:-Werror>)
# g++ 12 sees faults that are not there: overlapping copies inside std::string, and reads of an
# empty std::optional.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")

# The build tree has the shape of an installation, so one rule finds the plugins in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(PkgConfig REQUIRED)
include(cmake/Embed.cmake)
include(cmake/Units.cmake)

add_subdirectory(plugins/sdk)
add_subdirectory(returners)
add_subdirectory(core)
add_subdirectory(saltext)
if(JOBCACHE_COMMAND OR JOBCACHE_TESTS)
  add_subdirectory(plugins/conformance)
endif()
if(JOBCACHE_COMMAND)
  add_subdirectory(bench)
  add_subdirectory(cli)
endif()
if(JOBCACHE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL AND JOBCACHE_COMMAND)
  include(cmake/Deb.cmake)
endif()
