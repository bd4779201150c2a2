find_package(GTest REQUIRED)

# jobcache_add_test(name sources...): a GoogleTest program, build/bin/<name>, run by CTest.
function(jobcache_add_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE GTest::gtest_main)
  # They take longer to optimise than to run.
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O0>)
  add_dependencies(${name} jobcache_returners)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
