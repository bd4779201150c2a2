/* Version 1 of plugin.h, without its comments. Never change it: it stands for plugins that were
 * built then. */
#ifndef JOBCACHE_PLUGIN_H
#define JOBCACHE_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define JOBCACHE_ABI_VERSION 1

#define JOBCACHE_MAX_NAME 2048

enum jobcache_plugin_status {
  JOBCACHE_PLUGIN_OK = 0,
  JOBCACHE_PLUGIN_INVALID = 1,
  JOBCACHE_PLUGIN_ABSENT = 2,
  JOBCACHE_PLUGIN_UNAVAILABLE = 3,
  JOBCACHE_PLUGIN_REJECTED = 4,
  JOBCACHE_PLUGIN_FAILED = 5
};

enum jobcache_space {
  JOBCACHE_SPACE_JOBS = 0,
  JOBCACHE_SPACE_EVENTS = 1,
  JOBCACHE_SPACE_NOTES = 2
};

enum jobcache_kind {
  JOBCACHE_KIND_LOAD = 1,
  JOBCACHE_KIND_ROSTER = 2,
  JOBCACHE_KIND_RETURN = 3,
  JOBCACHE_KIND_EVENT = 4
};

#define JOBCACHE_KIND_BIT(kind) (UINT32_C(1) << (kind))

typedef struct jobcache_bytes {
  const char* data;
  size_t size;
} jobcache_bytes;

typedef struct jobcache_columns {
  size_t struct_size;
  jobcache_bytes job;
  jobcache_bytes minion;
  jobcache_bytes master;
  jobcache_bytes function;
  jobcache_bytes target;
  jobcache_bytes target_type;
  jobcache_bytes user;
  jobcache_bytes origin;
  jobcache_bytes tag;
  int64_t succeeded;
  int64_t retcode;
  int64_t states_ok;
  int64_t states_changed;
  int64_t states_failed;
  int64_t size;
} jobcache_columns;

typedef struct jobcache_fact {
  uint8_t space;
  uint8_t kind;
  uint8_t unless_kind;
  jobcache_bytes job;
  jobcache_bytes key;
  int64_t rank;
  jobcache_bytes master;
  uint64_t digest;
  int64_t time;
  int64_t started;
  jobcache_bytes summary;
  jobcache_bytes payload;
  const jobcache_columns* columns;
} jobcache_fact;

enum jobcache_verdict {
  JOBCACHE_ADDED = 0,
  JOBCACHE_REPLACED = 1,
  JOBCACHE_KEPT = 2,
  JOBCACHE_DROPPED = 3
};

typedef struct jobcache_receipt {
  int32_t verdict;
  int64_t rank;
  uint64_t digest;
} jobcache_receipt;

typedef struct jobcache_call jobcache_call;
struct jobcache_call {
  size_t struct_size;
  uint32_t timeout_ms;
  void (*fail)(jobcache_call* call, const char* message);
  void (*warn)(jobcache_call* call, const char* message);
  void (*fact)(jobcache_call* call, const jobcache_fact* fact);
  void (*job)(jobcache_call* call, jobcache_bytes job, int64_t started);
};

typedef struct jobcache_settings {
  size_t struct_size;
  const char* url;
  const char* group;
  int may_create;
  int power_safe;
} jobcache_settings;

typedef struct jobcache_read_query {
  size_t struct_size;
  uint8_t space;
  const jobcache_bytes* jobs;
  size_t job_count;
  const jobcache_bytes* keys;
  size_t key_count;
  uint32_t kinds;
  uint32_t payload_kinds;
} jobcache_read_query;

typedef struct jobcache_scan_query {
  size_t struct_size;
  uint8_t space;
  int newest_first;
  int64_t after_started;
  jobcache_bytes after_job;
  size_t limit;
} jobcache_scan_query;

typedef struct jobcache_history_query {
  size_t struct_size;
  uint8_t kind;
  const jobcache_bytes* keys;
  size_t key_count;
  size_t limit;
} jobcache_history_query;

typedef struct jobcache_erasure {
  uint8_t space;
  jobcache_bytes job;
  int64_t newest;
  int erased;
} jobcache_erasure;

typedef struct jobcache_about {
  size_t struct_size;
  int64_t format;
  int64_t bytes;
  int64_t clock;
  int local_only;
} jobcache_about;

enum jobcache_examination {
  JOBCACHE_EXAMINE_SETUP = 0,
  JOBCACHE_EXAMINE_VERIFY = 1,
  JOBCACHE_EXAMINE_REPAIR = 2
};

typedef struct jobcache_plugin {
  size_t struct_size;
  uint32_t abi_version;
  const char* description;
  int (*open)(jobcache_call* call, const jobcache_settings* settings, void** store);
  void (*close)(void* store);
  int (*put)(void* store, jobcache_call* call, const jobcache_fact* facts, size_t count,
             jobcache_receipt* receipts);
  int (*read)(void* store, jobcache_call* call, const jobcache_read_query* query);
  int (*scan)(void* store, jobcache_call* call, const jobcache_scan_query* query);
  int (*erase)(void* store, jobcache_call* call, jobcache_erasure* jobs, size_t count);
  int (*history)(void* store, jobcache_call* call, const jobcache_history_query* query);
  int (*tidy)(void* store, jobcache_call* call, int* more);
  int (*describe)(void* store, jobcache_call* call, jobcache_about* about);
  int (*examine)(void* store, jobcache_call* call, int examination);
  const char* (*schema)(void);
} jobcache_plugin;

__attribute__((visibility("default"))) const jobcache_plugin* jobcache_plugin_entry(void);

#ifdef __cplusplus
}
#endif

#endif
