# The static library spares the master a package, and cannot clash with another copy in Salt.
find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h)
find_library(HIREDIS_LIBRARY NAMES libhiredis.a hiredis)
find_package(OpenSSL QUIET)
if(NOT HIREDIS_INCLUDE_DIR OR NOT HIREDIS_LIBRARY OR NOT OPENSSL_FOUND)
  message(STATUS "hiredis or OpenSSL is not installed (libhiredis-dev, libssl-dev): "
    "building without the Redis backend")
  return()
endif()

add_library(redis_objects OBJECT connection.cpp examine.cpp feed.cpp history.cpp layout.cpp
  location.cpp reader.cpp servers.cpp spares.cpp store.cpp topology.cpp writer.cpp)
set_target_properties(redis_objects PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(redis_objects SYSTEM PUBLIC ${HIREDIS_INCLUDE_DIR} ${OPENSSL_INCLUDE_DIR})
target_link_libraries(redis_objects PUBLIC jobcache::sdk ${HIREDIS_LIBRARY})
file(GLOB scripts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/schema/redis/*.lua)
jobcache_embed(redis_objects redis_scripts.hpp ${scripts})

# Only rediss:// loads OpenSSL, which takes a quarter of a quick question's time.
jobcache_add_returner(redis without_tls.cpp)
jobcache_add_returner(rediss tls.cpp)
target_link_libraries(returner_redis PRIVATE redis_objects)
target_link_libraries(returner_rediss PRIVATE redis_objects OpenSSL::SSL)
