# jobcache_embed(target header files...)
#
# Generates `header` for `target`. It defines kEmbeddedFiles, an array of {name, text}, with the
# files in the order given.
function(jobcache_embed target header)
  set(entries "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} text)
    get_filename_component(name ${file} NAME)
    string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/${header} @ONLY CONTENT [[
#pragma once
#include <string_view>
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;  // NUL-terminated.
};
inline constexpr EmbeddedFile kEmbeddedFiles[] = {
@entries@};
]])
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()
