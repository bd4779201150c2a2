# Run by CPack on the staged files. CPack's own search would make every backend's library a
# dependency; here a library that only a plugin or `serve` needs is recommended.
set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)
file(GLOB required ${usr}/bin/* ${usr}/lib/*.so ${usr}/lib/jobcache/file.so)
file(GLOB optional ${usr}/lib/jobcache/*.so ${usr}/lib/jobcache/net/*.so)

set(scratch ${CPACK_TOPLEVEL_DIRECTORY}/shlibdeps)
file(WRITE ${scratch}/debian/control "")
execute_process(COMMAND dpkg-shlibdeps -O -dDepends ${required} -dRecommends ${optional}
  WORKING_DIRECTORY ${scratch} OUTPUT_VARIABLE found ERROR_VARIABLE errors RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "dpkg-shlibdeps (of the package dpkg-dev) failed: ${failed}\n${errors}")
endif()
if(found MATCHES "shlibs:Depends=([^\n]*)")
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "${CMAKE_MATCH_1}")
endif()
if(found MATCHES "shlibs:Recommends=([^\n]*)")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "${CMAKE_MATCH_1}")
endif()

execute_process(COMMAND gzip -9n ${usr}/share/man/man1/jobcache.1 COMMAND_ERROR_IS_FATAL ANY)
