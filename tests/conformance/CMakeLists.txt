jobcache_add_test(conformance_test conformance_test.cpp)
target_link_libraries(conformance_test PRIVATE jobcache_conformance)

find_package(SQLite3 REQUIRED)
find_package(rapidcheck REQUIRED)
jobcache_add_test(embedded_test damage_test.cpp disk_test.cpp feed_test.cpp moving_test.cpp
  property_test.cpp slices_test.cpp)
target_link_libraries(embedded_test PRIVATE jobcache_conformance rapidcheck SQLite::SQLite3)
