# A project that uses jobcache: an installed one, or with -DFROM_GIT=URL one that it builds itself.
cmake_minimum_required(VERSION 3.25)
project(consumer C CXX)

if(FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(jobcache GIT_REPOSITORY ${FROM_GIT} GIT_TAG ${GIT_TAG})
  FetchContent_MakeAvailable(jobcache)
else()
  find_package(jobcache 0.1 REQUIRED)
endif()

add_executable(in_cxx store_and_read.cpp)
target_link_libraries(in_cxx PRIVATE jobcache::core)

add_executable(in_c store_and_read.c)
target_link_libraries(in_c PRIVATE jobcache::c)
