# An installation has one layout on every system, because the library finds its plugins, and the
# Python package the library, by relative paths. It holds no absolute path and can be moved.
#
#   bin/jobcache   lib/libjobcache*.so   lib/jobcache/*.so   lib/jobcache/python/
#
# The components are runtime, python, development and documentation.
include(CMakePackageConfigHelpers)

set(generated ${PROJECT_BINARY_DIR}/generated)

install(TARGETS jobcache_sdk jobcache_c jobcache_cxx EXPORT jobcache
  LIBRARY DESTINATION lib COMPONENT runtime)
install(DIRECTORY core/include/ plugins/sdk/include/ DESTINATION include COMPONENT development)

install(EXPORT jobcache NAMESPACE jobcache:: FILE jobcache-targets.cmake
  DESTINATION lib/cmake/jobcache COMPONENT development)
write_basic_package_version_file(${generated}/jobcache-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES cmake/jobcache-config.cmake ${generated}/jobcache-config-version.cmake
  plugins/sdk/cmake/JobcacheReturner.cmake plugins/sdk/cmake/plugin.map
  DESTINATION lib/cmake/jobcache COMPONENT development)
configure_file(cmake/jobcache.pc.in ${generated}/jobcache.pc @ONLY)
install(FILES ${generated}/jobcache.pc DESTINATION lib/pkgconfig COMPONENT development)

if(JOBCACHE_COMMAND)
  install(TARGETS jobcache RUNTIME DESTINATION bin COMPONENT runtime)
  install(TARGETS jobcache_net DESTINATION lib/jobcache/net COMPONENT runtime)
  install(FILES cmake/jobcache-serve.service DESTINATION lib/systemd/system COMPONENT runtime)

  add_custom_command(OUTPUT ${generated}/jobcache.1 ${generated}/jobcache.bash
    COMMAND jobcache --man-page > ${generated}/jobcache.1
    COMMAND jobcache --bash-completion > ${generated}/jobcache.bash
    DEPENDS jobcache)
  add_custom_target(jobcache_manual ALL DEPENDS ${generated}/jobcache.1 ${generated}/jobcache.bash)
  install(FILES ${generated}/jobcache.1 DESTINATION share/man/man1 COMPONENT documentation)
  install(FILES ${generated}/jobcache.bash DESTINATION share/bash-completion/completions
    RENAME jobcache COMPONENT documentation)
  install(DIRECTORY formula DESTINATION share/jobcache COMPONENT runtime)
  install(DIRECTORY docs DESTINATION share/doc/jobcache COMPONENT documentation)
  install(FILES README.md CHANGELOG.md DESTINATION share/doc/jobcache COMPONENT documentation OPTIONAL)
endif()
