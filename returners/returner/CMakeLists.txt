# Not by jobcache_add_returner(), which would hide the function by which the engine registers.
add_library(returner_returner MODULE returner.c)
target_link_libraries(returner_returner PRIVATE jobcache::sdk)
set_target_properties(returner_returner PROPERTIES
  PREFIX "" OUTPUT_NAME returner C_VISIBILITY_PRESET hidden)
