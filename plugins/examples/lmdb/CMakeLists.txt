cmake_minimum_required(VERSION 3.25)
project(jobcache_lmdb CXX)

find_package(jobcache REQUIRED)
find_library(LMDB_LIBRARY lmdb REQUIRED)
jobcache_add_returner(lmdb lmdb.cpp)
target_link_libraries(returner_lmdb PRIVATE ${LMDB_LIBRARY})
install(TARGETS returner_lmdb DESTINATION ${jobcache_PLUGIN_DIR})
