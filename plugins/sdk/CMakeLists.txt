add_library(jobcache_sdk INTERFACE)
add_library(jobcache::sdk ALIAS jobcache_sdk)
set_target_properties(jobcache_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(jobcache_sdk INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

include(cmake/JobcacheReturner.cmake)

if(JOBCACHE_COMMAND)
  install(DIRECTORY ../examples DESTINATION share/doc/jobcache/plugins COMPONENT documentation)
endif()
