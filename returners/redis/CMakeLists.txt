# The static library spares the master a package, and cannot clash with another copy in Salt.
find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h)
find_library(HIREDIS_LIBRARY NAMES libhiredis.a hiredis)
find_package(OpenSSL QUIET)
if(NOT HIREDIS_INCLUDE_DIR OR NOT HIREDIS_LIBRARY OR NOT OPENSSL_FOUND)
  message(STATUS "hiredis or OpenSSL is not installed (libhiredis-dev, libssl-dev): "
    "building without the Redis backend")
  return()
endif()

jobcache_add_returner(redis
  connection.cpp examine.cpp feed.cpp history.cpp layout.cpp location.cpp reader.cpp servers.cpp
  spares.cpp store.cpp tls.cpp topology.cpp writer.cpp)
target_include_directories(returner_redis SYSTEM PRIVATE ${HIREDIS_INCLUDE_DIR})
target_link_libraries(returner_redis PRIVATE ${HIREDIS_LIBRARY} OpenSSL::SSL)

file(GLOB scripts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/schema/redis/*.lua)
jobcache_embed(returner_redis redis_scripts.hpp ${scripts})
