cmake_minimum_required(VERSION 3.25)
project(@NAME@ @LANGUAGE@)

find_package(jobcache REQUIRED)
jobcache_add_returner(@NAME@ @SOURCE@)
install(TARGETS returner_@NAME@ DESTINATION ${jobcache_PLUGIN_DIR})

enable_testing()
add_test(NAME promises COMMAND ${jobcache_COMMAND} check-plugin --plugin-dir ${PROJECT_BINARY_DIR}
  @NAME@://${PROJECT_BINARY_DIR}/failures.txt)
