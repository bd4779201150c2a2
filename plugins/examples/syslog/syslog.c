/* The sink for syslog:///dev/log: one line for each return, sent to that socket. */
#include <errno.h>
#include <jobcache/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

/* The arguments for "%.*s". A jobcache_bytes has no NUL at its end. */
#define TEXT(bytes) (int)((bytes).size < 255 ? (bytes).size : 255), (bytes).data

struct sink {
  int socket;
  struct sockaddr_un address;
};

static int sink_open(jobcache_call* call, const jobcache_settings* settings, void** store) {
  const char* path = strstr(settings->url, "://") + 3;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (path[0] != '/' || strlen(path) >= sizeof address.sun_path) {
    call->fail(call, "the URL must hold the path of a socket, as in syslog:///dev/log");
    return JOBCACHE_PLUGIN_INVALID;
  }
  strcpy(address.sun_path, path);

  struct sink* sink = malloc(sizeof *sink);
  const int fd = sink != NULL ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
  if (fd < 0) {
    call->fail(call, strerror(errno));
    free(sink);
    return JOBCACHE_PLUGIN_FAILED;
  }
  *sink = (struct sink){fd, address};
  *store = sink;
  return JOBCACHE_PLUGIN_OK;
}

static void sink_close(void* store) {
  struct sink* sink = store;
  close(sink->socket);
  free(sink);
}

static int send_return(const struct sink* sink, const jobcache_columns* row) {
  char line[1024];
  const int size = snprintf(
      line, sizeof line, "<%d>jobcache: jid=%.*s minion=%.*s function=%.*s retcode=%lld %s",
      LOG_DAEMON | (row->succeeded ? LOG_INFO : LOG_WARNING), TEXT(row->job), TEXT(row->minion),
      TEXT(row->function), (long long)row->retcode, row->succeeded ? "succeeded" : "failed");
  /* A minion chooses this text, and must not be able to start a line of its own. */
  for (int i = 0; i < size; ++i) {
    if ((unsigned char)line[i] < ' ') line[i] = '?';
  }
  const struct sockaddr* to = (const struct sockaddr*)&sink->address;
  return sendto(sink->socket, line, size, MSG_NOSIGNAL, to, sizeof sink->address) == size;
}

static int sink_put(void* store, jobcache_call* call, const jobcache_fact* facts, size_t count,
                    jobcache_receipt* receipts) {
  (void)receipts; /* Preset to ADDED, which is all that a sink can tell. */
  const struct sink* sink = store;
  const struct timeval timeout = {call->timeout_ms / 1000, call->timeout_ms % 1000 * 1000L};
  setsockopt(sink->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  for (size_t i = 0; i < count; ++i) {
    if (facts[i].kind != JOBCACHE_KIND_RETURN || send_return(sink, facts[i].columns)) continue;
    char message[256];
    snprintf(message, sizeof message, "cannot send to %s: %s; see that a syslog daemon reads it",
             sink->address.sun_path, strerror(errno));
    call->fail(call, message);
    return JOBCACHE_PLUGIN_UNAVAILABLE; /* The master spools these facts, and offers them again. */
  }
  return JOBCACHE_PLUGIN_OK;
}

const jobcache_plugin* jobcache_plugin_entry(void) {
  static const jobcache_plugin plugin = {
      .struct_size = sizeof plugin,
      .abi_version = JOBCACHE_ABI_VERSION,
      .description = "sends a line to syslog for each return",
      .open = sink_open,
      .close = sink_close,
      .put = sink_put,
  };
  return &plugin;
}
