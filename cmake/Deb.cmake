# `cpack` in the build folder makes jobcache_<version>_<architecture>.deb.
set(JOBCACHE_MAINTAINER "The jobcache project <jobcache@localhost>" CACHE STRING
  "Who the .deb names as its maintainer")

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT ${JOBCACHE_MAINTAINER})
set(CPACK_PACKAGE_DESCRIPTION
  "Keeps the jobs and returns of one Salt master, or of a cluster of them, in
files, SQLite, PostgreSQL or Redis. Holds the jobcache command with its web
console, the Salt returner, runner and engine, the libraries and the SDK for
plugins.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "salt-master, python3-msgpack")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/postinst
  ${CMAKE_CURRENT_LIST_DIR}/debian/prerm ${CMAKE_CURRENT_LIST_DIR}/debian/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian/Finish.cmake)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
