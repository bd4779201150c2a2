find_package(SQLite3 QUIET)
if(NOT SQLite3_FOUND)
  message(STATUS "SQLite was not found (libsqlite3-dev): building without the sqlite backend")
  return()
endif()

jobcache_add_returner(sqlite
  connection.cpp database.cpp examine.cpp feed.cpp history.cpp reading.cpp store.cpp writing.cpp)
file(GLOB migrations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/schema/sqlite/*.sql)
jobcache_embed(returner_sqlite migrations.hpp ${migrations})

# Salt's packages bring their own libsqlite3.so.0, which would take the place of the one that we
# were built for. So link a private copy, wherever the archive is fit for a shared object.
find_library(SQLite3_ARCHIVE libsqlite3.a)
if(SQLite3_ARCHIVE)
  include(CheckCSourceCompiles)
  set(CMAKE_REQUIRED_INCLUDES ${SQLite3_INCLUDE_DIRS})
  set(CMAKE_REQUIRED_LIBRARIES ${SQLite3_ARCHIVE} m ${CMAKE_DL_LIBS})
  set(CMAKE_REQUIRED_LINK_OPTIONS -shared LINKER:--exclude-libs,ALL LINKER:-z,text)
  check_c_source_compiles("#include <sqlite3.h>\nint main(void) { return sqlite3_initialize(); }"
    SQLite3_ARCHIVE_LINKS)
endif()
if(SQLite3_ARCHIVE_LINKS)
  target_include_directories(returner_sqlite SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
  target_link_libraries(returner_sqlite PRIVATE ${SQLite3_ARCHIVE} m ${CMAKE_DL_LIBS})
else()
  target_link_libraries(returner_sqlite PRIVATE SQLite::SQLite3)
endif()
