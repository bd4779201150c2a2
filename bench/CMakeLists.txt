add_library(jobcache_bench STATIC
  bench.cpp comparison.cpp fleet.cpp forecast.cpp latency.cpp mixed.cpp plan.cpp playback.cpp pool.cpp
  read_back.cpp reads.cpp replay.cpp result.cpp scratch.cpp temporary_store.cpp traffic.cpp writing.cpp)
target_include_directories(jobcache_bench PUBLIC ..)
target_link_libraries(jobcache_bench PUBLIC jobcache_internal)

# What bench/run.py needs beyond the command. It is never installed.
find_package(SQLite3 QUIET)
pkg_check_modules(FLOOR_CLIENTS QUIET IMPORTED_TARGET libpq hiredis)
if(PROJECT_IS_TOP_LEVEL AND SQLite3_FOUND AND FLOOR_CLIENTS_FOUND)
  add_executable(jobcache-workload workload/floors.cpp workload/main.cpp)
  target_link_libraries(jobcache-workload PRIVATE jobcache_bench SQLite::SQLite3 PkgConfig::FLOOR_CLIENTS)
endif()
