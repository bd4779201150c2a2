# jobcache_unit_per_folder(target)
#
# In a unity build, compiles the target's files of one folder as one unit. So a new file regroups
# nothing, and a private name need only be unique within its folder.
function(jobcache_unit_per_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    get_filename_component(folder ${source} ABSOLUTE)
    get_filename_component(folder ${folder} DIRECTORY)
    get_filename_component(folder ${folder} NAME)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  if(JOBCACHE_PRECOMPILE)  # Halves the cost of a small unit with clang, and gains little with g++.
    target_precompile_headers(${target} PRIVATE <algorithm> <atomic> <chrono> <filesystem>
      <functional> <map> <memory> <mutex> <optional> <set> <span> <string> <thread> <vector>)
  endif()
endfunction()
