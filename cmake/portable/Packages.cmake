# For `cpack --config`: the .deb and the .rpm of the installation that tools/bundle.py completed.
get_filename_component(build ${CMAKE_CURRENT_LIST_DIR}/../../build/portable ABSOLUTE)
include(${build}/CPackConfig.cmake)

set(CPACK_GENERATOR DEB RPM)
set(CPACK_INSTALL_CMAKE_PROJECTS "")
set(CPACK_INSTALLED_DIRECTORIES ${build}/usr usr)
set(CPACK_PRE_BUILD_SCRIPTS "")

set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28), libgcc-s1 | libgcc1")

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_PACKAGE_GROUP Applications/System)
set(CPACK_RPM_PACKAGE_VENDOR "${CPACK_PACKAGE_CONTACT}")
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/../debian/postinst)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/../debian/prerm)
set(CPACK_RPM_PACKAGE_REQUIRES_PREUN findutils)
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION  # Other packages own these folders.
  /usr/lib/cmake /usr/lib/pkgconfig /usr/lib/systemd /usr/lib/systemd/system
  /usr/share/man /usr/share/man/man1
  /usr/share/bash-completion /usr/share/bash-completion/completions)
# The binaries stay as they are, and the bundled libraries are neither offered nor asked for.
set(CPACK_RPM_SPEC_MORE_DEFINE [[
%define __os_install_post %{nil}
%define _build_id_links none
%define __provides_exclude_from ^/usr/lib/jobcache/
%define __requires_exclude ^jobcache-|pkg-config
]])
