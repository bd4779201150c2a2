find_package(Boost 1.74 REQUIRED)
find_package(Threads REQUIRED)
find_path(MSGPACK_INCLUDE msgpack.hpp REQUIRED)
find_path(RAPIDJSON_INCLUDE rapidjson/reader.h REQUIRED)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(RE2_INCLUDE re2/re2.h REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)

# Compiled once, and linked three ways below. jobcache_base, the support library, is all of the core
# that the command and the benchmark may use besides the public headers.
file(GLOB base_sources CONFIGURE_DEPENDS src/base/*.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(REMOVE_ITEM sources ${base_sources})
add_library(jobcache_base OBJECT ${base_sources})
add_library(jobcache_objects OBJECT ${sources})
foreach(target jobcache_base jobcache_objects)
  target_include_directories(${target} PRIVATE include src)
  target_include_directories(${target} SYSTEM PRIVATE
    ${MSGPACK_INCLUDE} ${RAPIDJSON_INCLUDE} ${XXHASH_INCLUDE} ${RE2_INCLUDE})
  target_link_libraries(${target} PRIVATE jobcache::sdk Boost::headers)
endforeach()
target_compile_definitions(jobcache_objects PRIVATE JOBCACHE_VERSION="${PROJECT_VERSION}")
jobcache_unit_per_folder(jobcache_objects)

function(jobcache_add_core target type re2)
  add_library(${target} ${type} $<TARGET_OBJECTS:jobcache_objects> $<TARGET_OBJECTS:jobcache_base>)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_link_libraries(${target} PRIVATE
    ${re2} ${ZSTD_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

# A shared library that exports what `map` allows. Its fork handlers forbid unloading it.
function(jobcache_add_shared_core target name alias map)
  jobcache_add_core(${target} SHARED ${RE2_LIBRARY})
  add_library(jobcache::${alias} ALIAS ${target})
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${map})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} EXPORT_NAME ${alias} LINK_DEPENDS ${script})
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script},-z,nodelete")
  add_dependencies(${target} jobcache_returners)
endfunction()

# For the command, the conformance suite and the tests. Loading RE2, and with it libstdc++, takes a
# sixth of a quick question's time. So it is linked in, wherever its archive needs no others.
include(CheckCXXSourceCompiles)
string(REGEX REPLACE "\\.so$" ".a" re2_archive ${RE2_LIBRARY})
set(CMAKE_REQUIRED_INCLUDES ${RE2_INCLUDE})
set(CMAKE_REQUIRED_LIBRARIES ${re2_archive} Threads::Threads)
check_cxx_source_compiles("#include <re2/re2.h>\nint main() { return RE2(\"\").ok(); }"
  RE2_ARCHIVE_LINKS)
if(NOT RE2_ARCHIVE_LINKS)
  set(re2_archive ${RE2_LIBRARY})
endif()
jobcache_add_core(jobcache_internal STATIC ${re2_archive})
target_include_directories(jobcache_internal PUBLIC src)
target_link_libraries(jobcache_internal PUBLIC jobcache::sdk)

jobcache_add_shared_core(jobcache_cxx jobcache-cxx core cxx.map)
target_compile_features(jobcache_cxx PUBLIC cxx_std_20)

# What Python loads. Salt's packages bring an old libstdc++ along, so this carries its own.
jobcache_add_shared_core(jobcache_c jobcache c c.map)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(jobcache_c PRIVATE -static-libstdc++)
endif()
