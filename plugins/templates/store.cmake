cmake_minimum_required(VERSION 3.25)
project(@NAME@ @LANGUAGE@)

find_package(jobcache REQUIRED)
find_package(SQLite3 REQUIRED)
jobcache_add_returner(@NAME@ @SOURCE@)
target_link_libraries(returner_@NAME@ PRIVATE SQLite::SQLite3)
install(TARGETS returner_@NAME@ DESTINATION ${jobcache_PLUGIN_DIR})

enable_testing()
set(store ${PROJECT_BINARY_DIR}/scratch.db)
add_test(NAME new_store COMMAND ${CMAKE_COMMAND} -E rm -f ${store} ${store}-wal ${store}-shm)
add_test(NAME promises COMMAND ${jobcache_COMMAND} check-plugin --plugin-dir ${PROJECT_BINARY_DIR}
  @NAME@://${store})
set_tests_properties(promises PROPERTIES DEPENDS new_store)
