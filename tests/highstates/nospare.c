/* nospare:///dir is a file store whose plugin has no slots for spares. */
#include <dlfcn.h>
#include <jobcache/plugin.h>
#include <stdio.h>
#include <string.h>

#ifndef FILE_PLUGIN
#define FILE_PLUGIN "file.so"
#endif

static const jobcache_plugin* file;

static int open_file(jobcache_call* call, const jobcache_settings* given, void** store) {
  char url[4096];
  jobcache_settings settings = *given;
  snprintf(url, sizeof url, "file%s", strchr(given->url, ':'));
  settings.url = url;
  return file->open(call, &settings, store);
}

const jobcache_plugin* jobcache_plugin_entry(void) {
  static jobcache_plugin table;
  const jobcache_plugin* (*entry)(void) = NULL;
  *(void**)&entry = dlsym(dlopen(FILE_PLUGIN, RTLD_NOW), "jobcache_plugin_entry");
  table = *(file = entry());
  table.open = open_file;
  table.put_spare = NULL;
  table.read_spares = NULL;
  return &table;
}
