/* The sink for returner://NAME. It only passes each line to Salt's engine, which calls the Salt
 * returner of that name: see saltext/returner_mirrors.py. */
#include <jobcache/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kTaken = 1, kPassOver = 3, kLongestName = 100, kLongestTimeout = 86400 };

/* Gives kTaken, or else writes why not into `cause`. */
typedef int Deliver(const char* name, int timeout, const char* line, size_t size, char* cause,
                    size_t room);

static Deliver* deliver;

/* The engine calls this before it ships anything. */
__attribute__((visibility("default"))) void jobcache_returner_register(Deliver* callback) {
  deliver = callback;
}

struct sink {
  char name[kLongestName + 1];
  int timeout; /* Seconds, for one call of the returner. */
};

static int refuse(jobcache_call* call, int status, const char* message) {
  call->fail(call, message);
  return status;
}

static int sink_open(jobcache_call* call, const jobcache_settings* settings, void** store) {
  const char* name = strstr(settings->url, "://") + 3;
  const size_t size =
      strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
  if (size == 0 || size > kLongestName || name[size] != '\0' || strcmp(name, "jobcache") == 0) {
    return refuse(call, JOBCACHE_PLUGIN_INVALID,
                  "the URL must be just the name of another Salt returner, as in returner://mine");
  }
  long timeout = 60;
  for (size_t i = 0; i < settings->option_count; ++i) {
    char* end = NULL;
    timeout = strtol(settings->options[i].value, &end, 10);
    if (*end != '\0' || timeout < 1 || timeout > kLongestTimeout) {
      return refuse(call, JOBCACHE_PLUGIN_INVALID,
                    "the option 'timeout' must be whole seconds, from 1 to 86400");
    }
  }
  struct sink* sink = calloc(1, sizeof *sink);
  if (sink == NULL) return refuse(call, JOBCACHE_PLUGIN_FAILED, "out of memory");
  memcpy(sink->name, name, size);
  sink->timeout = (int)timeout;
  *store = sink;
  return JOBCACHE_PLUGIN_OK;
}

/* One fact a call, so that the queue knows of each delivery before the next begins. */
static int sink_put(void* store, jobcache_call* call, const jobcache_fact* facts, size_t count,
                    jobcache_receipt* receipts) {
  const struct sink* sink = store;
  (void)receipts;
  if (count == 0) return JOBCACHE_PLUGIN_OK;
  if (deliver == NULL) {
    return refuse(call, JOBCACHE_PLUGIN_UNAVAILABLE,
                  "only jobcache's Salt engine can call a Salt returner; see that it runs");
  }
  char cause[1000] = "the engine failed to call it; see Salt's log";
  const int outcome = deliver(sink->name, sink->timeout, facts->payload.data, facts->payload.size,
                              cause, sizeof cause);
  if (outcome != kTaken) {
    return refuse(call, outcome == kPassOver ? JOBCACHE_PLUGIN_FAILED : JOBCACHE_PLUGIN_UNAVAILABLE,
                  cause);
  }
  call->took(call, 1);
  return JOBCACHE_PLUGIN_OK;
}

const jobcache_plugin* jobcache_plugin_entry(void) {
  static const jobcache_plugin plugin = {
      .struct_size = sizeof plugin,
      .abi_version = JOBCACHE_ABI_VERSION,
      .description = "has the Salt engine call any Salt returner",
      .open = sink_open,
      .close = free,
      .put = sink_put,
      .options = "timeout",
      .queued = 1,
  };
  return &plugin;
}
