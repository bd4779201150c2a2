find_package(CURL 7.66 QUIET)
if(NOT CURL_FOUND)
  message(STATUS "libcurl was not found (libcurl4-openssl-dev): building without the http sink")
  return()
endif()

jobcache_add_returner(http endpoint.cpp sink.cpp)
target_link_libraries(returner_http PRIVATE CURL::libcurl)
