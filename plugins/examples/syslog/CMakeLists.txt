cmake_minimum_required(VERSION 3.25)
project(jobcache_syslog C)

find_package(jobcache REQUIRED)
jobcache_add_returner(syslog syslog.c)
install(TARGETS returner_syslog DESTINATION ${jobcache_PLUGIN_DIR})
