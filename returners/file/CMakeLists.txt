pkg_check_modules(XXHASH REQUIRED libxxhash)

# The tests link these objects, to run the store with small thresholds.
add_library(file_store OBJECT
  block.cpp directory.cpp examine.cpp feed.cpp index.cpp ledger.cpp ledger_runs.cpp
  log.cpp queries.cpp record.cpp run.cpp run_writer.cpp segment.cpp spares.cpp store.cpp
  tail.cpp tidy.cpp two_logs.cpp)
target_include_directories(file_store PUBLIC .)
target_link_libraries(file_store PUBLIC jobcache::sdk)
set_target_properties(file_store PROPERTIES CXX_VISIBILITY_PRESET hidden)

# Apart, because a fuzz target brings its own.
add_library(file_checksum OBJECT checksum.cpp)
target_include_directories(file_checksum PRIVATE ${XXHASH_INCLUDE_DIRS})
target_link_libraries(file_checksum PRIVATE jobcache::sdk)

jobcache_add_returner(file plugin.cpp)
target_link_libraries(returner_file PRIVATE file_store file_checksum)
