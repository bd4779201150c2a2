#include <jobcache/plugin.h>

const jobcache_plugin* simulated_plugin(void);

const jobcache_plugin* jobcache_plugin_entry(void) { return simulated_plugin(); }
