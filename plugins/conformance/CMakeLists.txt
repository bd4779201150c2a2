add_library(jobcache_conformance STATIC
  child.cpp conformance.cpp expect.cpp model.cpp samples.cpp subject.cpp
  promises/facts.cpp promises/feed.cpp promises/jobs.cpp promises/masters.cpp
  promises/queries.cpp promises/races.cpp promises/sinks.cpp promises/spares.cpp)
target_include_directories(jobcache_conformance PUBLIC ..)
target_link_libraries(jobcache_conformance PUBLIC jobcache_internal)
