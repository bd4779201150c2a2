# find_package(jobcache) gives
#   jobcache::core           the C++ API
#   jobcache::c              the C API
#   jobcache::sdk            the headers for plugins
#   jobcache_add_returner()  builds a plugin
#   jobcache_PLUGIN_DIR      where this installation looks for plugins
#   jobcache_COMMAND         its `jobcache`, for a plugin's tests
include("${CMAKE_CURRENT_LIST_DIR}/jobcache-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/JobcacheReturner.cmake")
get_filename_component(jobcache_PLUGIN_DIR "${CMAKE_CURRENT_LIST_DIR}/../../jobcache" ABSOLUTE)
get_filename_component(jobcache_COMMAND "${CMAKE_CURRENT_LIST_DIR}/../../../bin/jobcache" ABSOLUTE)
