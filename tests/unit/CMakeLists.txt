# Every file here joins one program. Keep a file's private names unique: they compile as one unit.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
jobcache_add_test(unit_test ${sources})
target_link_libraries(unit_test PRIVATE jobcache_internal)
