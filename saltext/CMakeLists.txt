# The Python package goes to lib/jobcache/python, from where it finds lib/libjobcache.so.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/src
  src/*.py src/py.typed)
set(copies)
foreach(source IN LISTS sources)
  set(copy ${PROJECT_BINARY_DIR}/lib/jobcache/python/${source})
  add_custom_command(OUTPUT ${copy}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/src/${source} ${copy}
    DEPENDS src/${source} VERBATIM)
  list(APPEND copies ${copy})
endforeach()
add_custom_target(jobcache_python ALL DEPENDS ${copies})

if(NOT SKBUILD)  # A wheel is itself the package.
  install(DIRECTORY src/jobcache DESTINATION lib/jobcache/python COMPONENT python
    PATTERN __pycache__ EXCLUDE)
endif()
