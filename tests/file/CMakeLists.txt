jobcache_add_test(file_test client.cpp damage_test.cpp model_test.cpp upkeep_test.cpp)
target_link_libraries(file_test PRIVATE file_store file_checksum)
