/* The C API of libjobcache. cache.hpp says what each operation means, and docs/api.md lists the
 * questions.
 *
 * Conventions
 *  - Text and payloads are a pointer and a size, may hold any bytes, and are only borrowed.
 *  - Every function returns a jobcache_status. After a failure, jobcache_last_error() says why.
 *  - A handle may be shared between threads and used on both sides of a fork.
 *  - Results come through a callback, as rows that are valid until it returns. It runs on the
 *    calling thread with no lock held. If it returns other than 0, the call ends with STOPPED.
 */
#ifndef JOBCACHE_H
#define JOBCACHE_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum jobcache_status {
  JOBCACHE_OK = 0,
  JOBCACHE_PARTIAL = 1,     /* Answered, but from the spool alone. */
  JOBCACHE_INVALID = 2,     /* Wrong input or configuration. */
  JOBCACHE_STOPPED = 3,     /* The callback asked for it. */
  JOBCACHE_UNKNOWN_JOB = 4, /* The store answered, and has no such job. */
  JOBCACHE_UNAVAILABLE = 5, /* The store did not answer. */
  JOBCACHE_FAILED = 6       /* The store refused: a full disk, no permission, a newer format. */
} jobcache_status;

typedef enum jobcache_format { JOBCACHE_MSGPACK = 0, JOBCACHE_JSON = 1 } jobcache_format;

typedef struct jobcache_cache jobcache_cache;
typedef int (*jobcache_row_callback)(void* context, const char* row, size_t size);

/* Zero it, set `struct_size`, then set what you need. */
typedef struct jobcache_host {
  size_t struct_size;
  void* context;
  /* Levels are 20 (info), 30 (warning) and 40 (error). */
  void (*log)(void* context, int level, const char* message);
  /* Microseconds since 1970, in place of the system's clock. */
  int64_t (*now)(void* context);
  /* If 1, a wrong setting is logged and switches expiry off. If 0, it fails jobcache_open. */
  int lenient;
} jobcache_host;

const char* jobcache_version(void);

/* The calling thread's last failure; valid until its next one. */
const char* jobcache_last_error(void);

/* `config` is a Salt configuration as JSON: {"jobcache": {"url": "..."}}. `host` may be NULL. */
jobcache_status jobcache_open(const char* config, const jobcache_host* host,
                              jobcache_cache** cache);
void jobcache_close(jobcache_cache* cache);

#define JOBCACHE_JID_SIZE 48
jobcache_status jobcache_new_jid(jobcache_cache* cache, char jid[JOBCACHE_JID_SIZE]);
jobcache_status jobcache_set_nocache(jobcache_cache* cache, const char* jid, size_t jid_size);

/* `minions` is a msgpack array of ids; for a load it may be NULL. */
jobcache_status jobcache_save_load(jobcache_cache* cache, const char* jid, size_t jid_size,
                                   const char* load, size_t load_size, const char* minions,
                                   size_t minions_size);
jobcache_status jobcache_save_minions(jobcache_cache* cache, const char* jid, size_t jid_size,
                                      const char* minions, size_t minions_size, const char* syndic,
                                      size_t syndic_size);
/* `roster` is a msgpack map: the `minions` that should answer and, if the job is a batch whose
 * slices share its jid, the whole batch's `batch_target`. docs/reading-salt.md has more keys. */
jobcache_status jobcache_save_roster(jobcache_cache* cache, const char* jid, size_t jid_size,
                                     const char* roster, size_t roster_size);

/* `added` may be NULL. It is set to 0 if this minion's return was there already. */
jobcache_status jobcache_save_return(jobcache_cache* cache, const char* payload, size_t size,
                                     int* added);
/* `payloads` is a msgpack array of returns. */
jobcache_status jobcache_save_returns(jobcache_cache* cache, const char* payloads, size_t size);
jobcache_status jobcache_save_end_time(jobcache_cache* cache, const char* jid, size_t jid_size,
                                       const char* text);
/* `events` is a msgpack array of {tag, data}. */
jobcache_status jobcache_save_events(jobcache_cache* cache, const char* events, size_t size);

/* Asks a question, or orders upkeep, by name: "status", "jobs", "expire", ... `request` is a map of
 * its arguments. It and the rows are in `format`. */
jobcache_status jobcache_ask(jobcache_cache* cache, const char* name, jobcache_format format,
                             const char* request, size_t request_size, jobcache_row_callback row,
                             void* context);

/* What the command would exit with for the answer that the calling thread was last given. */
int jobcache_exit_status(void);

/* The table of questions as JSON: by name, the fields of Question in ask.hpp. */
const char* jobcache_questions(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
