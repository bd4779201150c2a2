# jobcache_add_returner(name sources...)
#
# Builds name.so, the plugin for URLs that start with name://. The target is called
# returner_<name>.
function(jobcache_add_returner name)
  set(target returner_${name})
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE jobcache::sdk)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(CXX IN_LIST languages)
    target_compile_features(${target} PRIVATE cxx_std_20)
  endif()
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")
  # Salt's packages bring an old libstdc++ into the process, so a plugin carries its own.
  # Sanitizers need the shared one.
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(${target} PRIVATE $<$<LINK_LANGUAGE:CXX>:-static-libstdc++>)
  endif()
endfunction()
