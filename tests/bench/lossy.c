/* lossy:///dir is a file store that acknowledges one minion's returns without keeping them. */
#include <dlfcn.h>
#include <jobcache/plugin.h>
#include <stdio.h>
#include <string.h>

#ifndef FILE_PLUGIN
#define FILE_PLUGIN "file.so"
#endif

static const jobcache_plugin* honest;

static int open_as_file(jobcache_call* call, const jobcache_settings* settings, void** store) {
  char url[4096];
  jobcache_settings changed = *settings;
  snprintf(url, sizeof url, "file%s", strchr(settings->url, ':'));
  changed.url = url;
  return honest->open(call, &changed, store);
}

static int put_but_one(void* store, jobcache_call* call, const jobcache_fact* facts, size_t count,
                       jobcache_receipt* receipts) {
  static const char kMinion[] = "proxy000002";
  int status = JOBCACHE_PLUGIN_OK;
  for (size_t i = 0; i < count && status == JOBCACHE_PLUGIN_OK; ++i) {
    const jobcache_bytes key = facts[i].key;
    if (key.size >= strlen(kMinion) && memcmp(key.data, kMinion, strlen(kMinion)) == 0) continue;
    status = honest->put(store, call, &facts[i], 1, &receipts[i]);
  }
  return status;
}

const jobcache_plugin* jobcache_plugin_entry(void) {
  static jobcache_plugin lossy;
  const jobcache_plugin* (*entry)(void) = NULL;
  *(void**)&entry = dlsym(dlopen(FILE_PLUGIN, RTLD_NOW), "jobcache_plugin_entry");
  honest = entry();
  lossy = *honest;
  lossy.open = open_as_file;
  lossy.put = put_but_one;
  return &lossy;
}
