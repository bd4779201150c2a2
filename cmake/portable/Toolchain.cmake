# Builds for glibc 2.28, with the compiler and libraries that `./dev package --portable` fetched.
get_filename_component(conda ${CMAKE_CURRENT_LIST_DIR}/../../build/portable/conda ABSOLUTE)
set(triple x86_64-conda-linux-gnu)
set(CMAKE_C_COMPILER ${conda}/tools/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${conda}/tools/bin/${triple}-g++)

# Nothing of the building system's may be found.
set(CMAKE_PREFIX_PATH ${conda}/libraries)
set(CMAKE_FIND_ROOT_PATH ${conda}/libraries ${conda}/tools/${triple}/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} ${conda}/libraries/lib/pkgconfig:${conda}/libraries/share/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
set(PKG_CONFIG_ARGN --define-prefix CACHE STRING "")
set(RE2_LIBRARY ${conda}/libraries/lib/libre2.a CACHE FILEPATH "")

# This glibc keeps threads in a library of their own. The C++ library carries libstdc++ too, because
# the systems' own is too old for it.
set(CMAKE_CXX_FLAGS_INIT "-pthread -DJOBCACHE_PORTABLE")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-Wl,-z,defs,--as-needed")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-Wl,-z,defs,--as-needed -static-libstdc++")
