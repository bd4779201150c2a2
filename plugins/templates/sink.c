/* The sink for @NAME@:///path/to/file. It appends a few lines for each failure: replace deliver().
 */
#include <errno.h>
#include <fcntl.h>
#include <jobcache/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct sink {
  char path[4096];
  char prefix[256];
};

/* Returns 0 or an errno. `fact->payload` is the whole message, as a line of JSON. */
static int deliver(const struct sink* sink, const jobcache_fact* fact) {
  const jobcache_columns* row = fact->columns;
  const int has_outcome = fact->kind == JOBCACHE_KIND_RETURN || fact->kind == JOBCACHE_KIND_JOB;
  if (!has_outcome || row->succeeded) return 0;
  const int file = open(sink->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return errno;
  const int error =
      dprintf(file, "%s%.*s\n", sink->prefix, (int)row->text.size, row->text.data) < 0 ? errno : 0;
  close(file);
  return error;
}

static int sink_open(jobcache_call* call, const jobcache_settings* settings, void** store) {
  const char* path = strstr(settings->url, "://") + 3;
  if (path[0] != '/') {
    call->fail(call, "the URL must hold an absolute path, as in @NAME@:///var/log/failures");
    return JOBCACHE_PLUGIN_INVALID;
  }
  struct sink* sink = calloc(1, sizeof *sink);
  if (sink == NULL) {
    call->fail(call, "out of memory");
    return JOBCACHE_PLUGIN_FAILED;
  }
  snprintf(sink->path, sizeof sink->path, "%s", path);
  for (size_t i = 0; i < settings->option_count; ++i) {
    if (strcmp(settings->options[i].name, "prefix") != 0) continue;
    snprintf(sink->prefix, sizeof sink->prefix, "%s", settings->options[i].value);
  }
  *store = sink;
  return JOBCACHE_PLUGIN_OK;
}

static int sink_put(void* store, jobcache_call* call, const jobcache_fact* facts, size_t count,
                    jobcache_receipt* receipts) {
  (void)receipts; /* Only a store has something to say there. */
  for (size_t i = 0; i < count; ++i) {
    const int error = deliver(store, &facts[i]);
    if (error != 0) {
      /* The host offers this fact again later; call->pause says when. REJECTED sets it aside. */
      call->fail(call, strerror(error));
      return JOBCACHE_PLUGIN_UNAVAILABLE;
    }
    call->took(call, i + 1);
  }
  return JOBCACHE_PLUGIN_OK;
}

const jobcache_plugin* jobcache_plugin_entry(void) {
  static const jobcache_plugin plugin = {
      .struct_size = sizeof plugin,
      .abi_version = JOBCACHE_ABI_VERSION,
      .description = "appends failures to a file",
      .open = sink_open,
      .close = free,
      .put = sink_put,
      .options = "prefix",
      .queued = 1,
  };
  return &plugin;
}
