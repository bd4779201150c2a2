/* The jobcache plugin ABI: what a store or a sink implements. C99; see plugin.hpp for C++.
 *
 * A plugin keeps facts and knows nothing of Salt. Merging, compression, outages, retention and
 * queries all happen above it.
 *
 * Conventions
 *  - Memory. Nothing changes owner. What the host passes is valid until the slot returns; what a
 *    plugin passes to a callback need only be valid until that callback returns.
 *  - Text. A jobcache_bytes is not NUL-terminated and may hold any bytes, or none. Bytes order as
 *    memcmp does, a prefix first. Messages are NUL-terminated.
 *  - Threads and forks. One thread at a time uses a handle, and the host closes every handle before
 *    the process forks. Many processes use one store at once, and any may die at any instant.
 *  - Errors. A slot returns the status OK, or calls `fail` and returns another. No exception
 *    or longjmp leaves a slot. The handle stays usable: after an outage, the next call reconnects.
 *  - Time is in microseconds since 1970, UTC, and always comes from the host.
 *  - Growth. Structs that start with `struct_size` gain fields at their end; the others are final.
 *    JOBCACHE_HAS tells whether the other side's struct has a field.
 */
#ifndef JOBCACHE_PLUGIN_H
#define JOBCACHE_PLUGIN_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define JOBCACHE_ABI_VERSION 1

#define JOBCACHE_HAS(pointer, field) \
  ((const char*)(&(pointer)->field + 1) <= (const char*)(pointer) + (pointer)->struct_size)

/* The most bytes in a fact's `job`, `key` or `master`. */
#define JOBCACHE_MAX_NAME 2048

enum jobcache_plugin_status {
  JOBCACHE_PLUGIN_OK = 0,
  JOBCACHE_PLUGIN_INVALID = 1,     /* The URL is wrong. */
  JOBCACHE_PLUGIN_ABSENT = 2,      /* No store is there, and `may_create` is 0. */
  JOBCACHE_PLUGIN_UNAVAILABLE = 3, /* Down, slow, full, refusing for any cause: the host spools. */
  JOBCACHE_PLUGIN_REJECTED = 4,    /* Proven: the store will never take one of these facts. */
  JOBCACHE_PLUGIN_FAILED = 5,      /* Anything else: a full local disk, a newer format, ... */
  /* A `queued` sink's put: the receiver blames this fact, but may blame every one, as a wrong
   * webhook does. It counts as REJECTED if another fact passes, and else as UNAVAILABLE. */
  JOBCACHE_PLUGIN_REFUSED = 6
};

/* A store is three separate collections of jobs. Outside the first, a "job" is just a group of
 * facts that the host lists and erases together. */
enum jobcache_space {
  JOBCACHE_SPACE_JOBS = 0,
  JOBCACHE_SPACE_EVENTS = 1,
  JOBCACHE_SPACE_NOTES = 2
};

/* Notes whose job begins so are replaced all day long, so a store may want to keep them apart. No
 * store of format 1 or 2 has any. */
#define JOBCACHE_BUSY_NOTES "jobcache: "

/* Kinds run from 1 to 31, and a store keeps them all alike. These are the ones that a sink or a
 * report may care about. */
enum jobcache_kind {
  JOBCACHE_KIND_LOAD = 1,   /* What was run. The key is empty. */
  JOBCACHE_KIND_ROSTER = 2, /* A list of minions that should answer. */
  JOBCACHE_KIND_RETURN = 3, /* One minion's answer. The key is its id. */
  JOBCACHE_KIND_EVENT = 4,  /* One event, in JOBCACHE_SPACE_EVENTS. */
  JOBCACHE_KIND_JOB = 11,   /* A job's verdict. Only for a sink whose mirror sends `jobs`. */
  JOBCACHE_KIND_MINION = 24 /* A minion has changed. Likewise, for `minions`. The key is its id. */
};

#define JOBCACHE_KIND_BIT(kind) (UINT32_C(1) << (kind))

typedef struct jobcache_bytes {
  const char* data;
  size_t size;
} jobcache_bytes;

/* A fact in plain terms, for log lines and reporting views. Text is UTF-8 without NUL. Fields that
 * do not apply to the fact's kind are empty or 0. */
typedef struct jobcache_columns {
  size_t struct_size;
  jobcache_bytes job;         /* The jid. */
  jobcache_bytes minion;      /* return */
  jobcache_bytes master;      /* The master that received the fact. */
  jobcache_bytes function;    /* load, return, job; several are joined by commas */
  jobcache_bytes target;      /* load; for a sink, return and job too */
  jobcache_bytes target_type; /* likewise */
  jobcache_bytes user;        /* likewise */
  jobcache_bytes origin;      /* load: published, scheduled, salt-call, runner or foreign */
  jobcache_bytes tag;         /* event */
  int64_t succeeded;          /* return, job: 1 or 0 */
  int64_t retcode;            /* return */
  int64_t states_ok;          /* return */
  int64_t states_changed;     /* return */
  int64_t states_failed;      /* return */
  int64_t size;               /* The payload's bytes before compression. */
  /* For a sink: */
  jobcache_bytes id;   /* The same in every repeat of this message, from any master. */
  jobcache_bytes text; /* A few lines for a person. They hold minions' words: escape them. */
  /* For a store that sets `reports`; `minion` then also names a roster's syndic, and the minion of
   * a fact of kind 8 that says where a job was killed. */
  jobcache_bytes run_kind; /* load, return: highstate, sls, dry, show, refused, other or unknown */
  int64_t states_pending;  /* return */
  /* A JSON array. roster: the minions that should answer. return: [result, id, function, sls] of
   * each state that failed, changed or is pending. */
  jobcache_bytes list;
} jobcache_columns;

/* One thing known about a job. (space, job, kind, key) is its identity, and a store keeps one fact
 * for each identity: the one that outranks the others. */
typedef struct jobcache_fact {
  uint8_t space;
  uint8_t kind;
  /* put only: if not 0, drop this fact when its job holds one of that kind with an empty key. */
  uint8_t unless_kind;
  jobcache_bytes job;
  jobcache_bytes key;
  /* The lowest (rank, master, digest) outranks; in a full tie the stored fact stays. */
  int64_t rank;
  jobcache_bytes master;
  uint64_t digest;
  /* When a master first received it; not negative. Often equal to `rank`. */
  int64_t time;
  /* A job's start, which orders `scan`, is the least `started` of all facts offered for it, kept or
   * not. Not negative. `read` reports the job's start here; `history` need not. */
  int64_t started;
  jobcache_bytes summary; /* Opaque; tens of bytes for a return, up to megabytes for a roster. */
  jobcache_bytes payload; /* Opaque, and already compressed. For a sink: one line of JSON. */
  /* put only: never NULL, and need not be kept. */
  const jobcache_columns* columns;
} jobcache_fact;

enum jobcache_verdict {
  JOBCACHE_ADDED = 0,    /* Nothing had this identity. */
  JOBCACHE_REPLACED = 1, /* It outranked the incumbent. */
  JOBCACHE_KEPT = 2,     /* The incumbent stays. */
  JOBCACHE_DROPPED = 3   /* By `unless_kind`. None of its bytes may be stored. */
};

typedef struct jobcache_receipt {
  int32_t verdict;
  int64_t rank;    /* The incumbent's, when REPLACED or KEPT. */
  uint64_t digest; /* Likewise. */
} jobcache_receipt;

/* One entry of the feed: a fact was added or replaced. With a `kind` of 0 it says instead that the
 * job no longer starts at `started`, because it was erased or because its start moved back. */
typedef struct jobcache_change {
  uint8_t space;
  uint8_t kind;
  jobcache_bytes job;
  jobcache_bytes key;
  int64_t started; /* Only with a `kind` of 0. */
} jobcache_change;

enum jobcache_feed_end {
  JOBCACHE_FEED_CAUGHT_UP = 0, /* All that was written before this call began has been yielded. */
  JOBCACHE_FEED_MORE = 1,      /* The page is full. */
  JOBCACHE_FEED_TOO_OLD = 2    /* Changes may be missing. The new cursor stands for the present. */
};

/* How much of a loss's identity is known. Each includes those before it. */
enum jobcache_known {
  JOBCACHE_KNOWN_NOTHING = 0,
  JOBCACHE_KNOWN_SPACE = 1,
  JOBCACHE_KNOWN_JOB = 2,
  JOBCACHE_KNOWN_FACT = 3 /* `kind` and `key` too. */
};

/* Something that a store holds, or held, and cannot read. All zero means "it could be anything". */
typedef struct jobcache_loss {
  size_t struct_size;
  int known; /* A jobcache_known. */
  uint8_t space;
  uint8_t kind;
  jobcache_bytes job;
  jobcache_bytes key;
  /* Where the job is not known: the `time` of each lost fact lies between these two, both included.
   * 0 leaves that end open. */
  int64_t earliest;
  int64_t latest;
} jobcache_loss;

/* The host's side of one call. */
typedef struct jobcache_call jobcache_call;
struct jobcache_call {
  size_t struct_size;
  /* Give up with UNAVAILABLE after this long without progress, connecting and retries included. */
  uint32_t timeout_ms;
  /* Why the slot is about to fail: the cause, then the cure. */
  void (*fail)(jobcache_call* call, const char* message);
  /* Something is wrong but the call goes on: damage that was skipped, or what `examine` found. */
  void (*warn)(jobcache_call* call, const char* message);
  /* A result of `read` or `history`. */
  void (*fact)(jobcache_call* call, const jobcache_fact* fact);
  /* A result of `scan`. */
  void (*job)(jobcache_call* call, jobcache_bytes job, int64_t started);
  /* put, if the plugin sets `guards_kinds`: JOBCACHE_KIND_BITs. A fact of such a kind never
   * replaces one with another digest, whatever its rank: its verdict is KEPT. */
  uint32_t guarded_kinds;
  /* A `queued` sink's put: the first `count` facts are delivered, and whatever status follows is
   * about the next. With OK, the host offers the rest again at once. Without a call of this, OK
   * stands for all facts and any other status for none. */
  void (*took)(jobcache_call* call, size_t count);
  /* A `queued` sink's put: offer nothing for this long, in place of the host's own back-off. */
  void (*pause)(jobcache_call* call, uint32_t milliseconds);
  /* Any slot: the answer may lack this, because it could not be read. Say so in every call whose
   * answer it may concern. The call goes on. See `reports_losses`. */
  void (*lost)(jobcache_call* call, const jobcache_loss* loss);
  /* A result of `feed`. */
  void (*change)(jobcache_call* call, const jobcache_change* change);
  /* The last thing that `feed` does: where to go on from, and a jobcache_feed_end. */
  void (*cursor)(jobcache_call* call, jobcache_bytes cursor, int end);
};

/* One of a mirror's `options`. Those in a map are named "outer.inner", and a list repeats its name.
 */
typedef struct jobcache_option {
  const char* name;
  const char* value;
} jobcache_option;

typedef struct jobcache_settings {
  size_t struct_size;
  const char* url;
  const char* group; /* The Unix group that may use the store's files; "" for none. */
  int may_create;    /* If 0, the host only reads or erases: make no store where none is. */
  int power_safe;    /* If 1, a put must survive power loss, not just the death of a process. */
  int read_only;     /* If 1, the host only reads: create, migrate and change nothing. */
  const jobcache_option* options; /* Only those that the plugin's `options` names. */
  size_t option_count;
} jobcache_settings;

typedef struct jobcache_read_query {
  size_t struct_size;
  uint8_t space;
  const jobcache_bytes* jobs; /* Distinct. Unknown ones yield nothing. */
  size_t job_count;
  const jobcache_bytes* keys; /* Distinct. If there are any, only facts with one of these keys. */
  size_t key_count;
  uint32_t kinds;         /* JOBCACHE_KIND_BITs of the facts wanted. */
  uint32_t payload_kinds; /* Those among them whose payload is wanted; leave the others' empty. */
} jobcache_read_query;

typedef struct jobcache_scan_query {
  size_t struct_size;
  uint8_t space;
  int newest_first; /* Descending, not ascending, by (start, job). */
  /* Begin just past this position, which need not name a stored job. To begin at an end, the host
   * gives a start of -1 or INT64_MAX. */
  int64_t after_started;
  jobcache_bytes after_job;
  size_t limit; /* Yield exactly this many, unless the store runs out. */
} jobcache_scan_query;

typedef struct jobcache_history_query {
  size_t struct_size;
  uint8_t kind;               /* ROSTER or RETURN, in JOBCACHE_SPACE_JOBS. */
  const jobcache_bytes* keys; /* Distinct. If there are none, every key of that kind. */
  size_t key_count;
  size_t limit; /* For each key, this many facts with the greatest `time`. 0: all. */
} jobcache_history_query;

typedef struct jobcache_feed_query {
  size_t struct_size;
  /* What an earlier call gave, in any process. Any other bytes are too old, so the host passes none
   * to learn the present cursor. */
  jobcache_bytes cursor;
  size_t limit; /* Stop at about this many changes; at least 1. One put's may go beyond it. */
} jobcache_feed_query;

typedef struct jobcache_erasure {
  uint8_t space;
  jobcache_bytes job;
  int64_t newest; /* Spare the job if it holds a fact with a greater `time`. */
  int erased;     /* Out; preset to 0. */
} jobcache_erasure;

/* Preset to 0, which means "not known". */
typedef struct jobcache_about {
  size_t struct_size;
  int64_t format; /* The store's format version. */
  int64_t bytes;  /* Room taken, on disk or in memory. */
  int64_t clock;  /* The server's time. */
  int local_only; /* 1 if other machines cannot reach this store. */
} jobcache_about;

enum jobcache_examination {
  JOBCACHE_EXAMINE_SETUP = 0,  /* Settings or surroundings that put data at risk. Quick. */
  JOBCACHE_EXAMINE_VERIFY = 1, /* The store's own checksums; whether indexes and data agree. */
  JOBCACHE_EXAMINE_REPAIR = 2  /* As VERIFY; rebuild what is derived, set damaged bytes aside. */
};

typedef struct jobcache_plugin {
  size_t struct_size;
  uint32_t abi_version;
  const char* description; /* One line, for `jobcache plugins`. */

  /* Required. */

  /* Creates or migrates the store, safely beside others doing the same; refuses a newer format.
   * Without write access, succeeds if reading is possible. */
  int (*open)(jobcache_call* call, const jobcache_settings* settings, void** store);
  void (*close)(void* store);
  /* Offers facts, which are sorted by identity and have no identity twice. One job's facts take
   * effect together or not at all, and every process sees them once this returns. `receipts` has
   * one entry a fact, preset to ADDED. */
  int (*put)(void* store, jobcache_call* call, const jobcache_fact* facts, size_t count,
             jobcache_receipt* receipts);

  /* A store has all three of these; a sink has none. */

  /* Yields the matching facts in any order, never from a half-written or half-erased job. */
  int (*read)(void* store, jobcache_call* call, const jobcache_read_query* query);
  /* Yields jobs in order. */
  int (*scan)(void* store, jobcache_call* call, const jobcache_scan_query* query);
  /* Removes each job whole, as one step against any put. A later put starts the job afresh. The
   * host passes a few hundred distinct jobs at most. Giving back the room may wait for `tidy`. */
  int (*erase)(void* store, jobcache_call* call, jobcache_erasure* jobs, size_t count);

  /* Optional: NULL where the plugin has nothing to offer. */

  /* Yields facts across jobs, without payloads, in any order. Without it the host reads all jobs.
   */
  int (*history)(void* store, jobcache_call* call, const jobcache_history_query* query);
  /* One short step of giving room back; cheap when there is none to give. Sets `*more` to 1 to be
   * called again. It holds up writers for some tens of milliseconds at most. */
  int (*tidy)(void* store, jobcache_call* call, int* more);
  /* Cheap: it may be called once a minute. */
  int (*describe)(void* store, jobcache_call* call, jobcache_about* about);
  /* Reports each finding, with its cure, through `warn`. */
  int (*examine)(void* store, jobcache_call* call, int examination);
  /* What `jobcache schema NAME` prints: the statements that create or migrate a store by hand. */
  const char* (*schema)(void);
  /* 1 if `put` honours `guarded_kinds`. Without it, a kill can lose the record of a conflict. */
  int guards_kinds;
  /* The options that it takes, as globs with spaces between them. The host refuses any other. */
  const char* options;
  /* 1 for a sink whose put takes facts in the order in which they came, and reports on them one by
   * one through `took`. Any other sink gets sorted facts. Only the master's shipper feeds a sink.
   */
  int queued;
  /* Raises the number that the store records as its format to `at_least`, if it is less, and gives
   * that number. The host asks for 2 before it writes, and then lets highstates share bases;
   * without this slot they take ten times the room. Cheap when there is nothing to raise. */
  int (*raise_format)(void* store, jobcache_call* call, int64_t at_least, int64_t* format);
  /* Sets `returns[i]`, preset to 0, to the number of facts of kind RETURN in `jobs[i]`, far sooner
   * than `read` could yield them. Without it, a listing reads every return of each job. */
  int (*count_returns)(void* store, jobcache_call* call, const jobcache_bytes* jobs, size_t count,
                       int64_t* returns);
  /* 1 to get the last fields of jobcache_columns, which take time to make. */
  int reports;
  /* Yields each change to jobs and events since the cursor at least once, in any order, and none
   * before `read` shows it. Notes never appear. A store may forget old changes, to bound its size.
   * A cursor is then too old, as is one from another store, or from a history that a restore or a
   * failover has undone. Without this slot, and after "too old", the host scans the store. */
  int (*feed)(void* store, jobcache_call* call, const jobcache_feed_query* query);
  /* 1 if it calls `lost` for all that it skips. Without it, a warning from `read` puts each job
   * that was asked for in doubt, and one from `scan` or `history` the whole answer. The host stores
   * what `tidy` reports as lost, so drop damaged bytes only in a later call. */
  int reports_losses;
  /* A plugin has both of these or neither. A spare is the second copy of a note on which many jobs
   * depend. Keep it where damage to the facts does not reach: in a file or a table of its own, or
   * on every node. Its name is up to 32 letters and digits. Empty `bytes` remove it. The host
   * checks what it reads, so a torn write does no harm. Without these slots both copies are notes.
   */
  int (*put_spare)(void* store, jobcache_call* call, jobcache_bytes name, jobcache_bytes bytes);
  /* Yields a fact for each place that keeps the spare, with the name as `job` and the bytes as
   * `payload`; no bytes where that place has lost them. For an empty `name` it yields the name of
   * every spare, once or more, and needs no bytes. */
  int (*read_spares)(void* store, jobcache_call* call, jobcache_bytes name);
} jobcache_plugin;

/* The one symbol that a plugin exports. The table must outlive the process's use of it. */
__attribute__((visibility("default"))) const jobcache_plugin* jobcache_plugin_entry(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
