pkg_check_modules(LIBPQ QUIET IMPORTED_TARGET libpq>=14)
if(NOT LIBPQ_FOUND)
  message(STATUS "libpq 14 or later was not found (libpq-dev): building without the postgres backend")
  return()
endif()

jobcache_add_returner(postgres
  connect.cpp database.cpp examine.cpp exchange.cpp put.cpp store.cpp)
file(GLOB migrations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/schema/postgres/*.sql)
jobcache_embed(returner_postgres migrations.hpp ${migrations})
target_link_libraries(returner_postgres PRIVATE PkgConfig::LIBPQ)
