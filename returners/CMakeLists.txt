set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/jobcache)

set(known file sqlite postgres redis http jsonl returner)
foreach(name IN LISTS JOBCACHE_BACKENDS)
  if(NOT name IN_LIST known)
    message(FATAL_ERROR "JOBCACHE_BACKENDS names '${name}'; choose from ${known}")
  endif()
endforeach()

add_custom_target(jobcache_returners)
foreach(name IN LISTS known)
  # The spool is a file store and the engine loads `returner`, so those two are never left out.
  if(name IN_LIST JOBCACHE_BACKENDS OR name MATCHES "^(file|returner)$")
    add_subdirectory(${name})
  endif()
endforeach()
foreach(name IN LISTS known ITEMS rediss)
  if(TARGET returner_${name})
    add_dependencies(jobcache_returners returner_${name})
    install(TARGETS returner_${name} DESTINATION lib/jobcache COMPONENT runtime)
  else()
    file(REMOVE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${name}.so)  # An earlier build's.
  endif()
endforeach()
