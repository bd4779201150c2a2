// An operator's questions: is it done, who failed, who is missing.
//
//   for (const Status& job : jobcache::wait(cache, {.jids = {jid}}, {.timeout = 5 * kMinute})) {
//     if (job.verdict != Verdict::kSucceeded) report(job.failed, job.missing);
//   }
//
// Lists of minions are sorted. Globs are Salt's, and any one of a list will do. A callback runs on
// the calling thread and may use the cache, or throw to end the answer. A function that returns
// bool tells whether its answer is partial (see cache.hpp).
#pragma once

#include <cstdint>
#include <functional>
#include <jobcache/cache.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace jobcache {

struct StatusQuery {
  std::vector<std::string> jids;
  // Minions that should answer besides those that the master listed. Several jobs are taken as
  // slices of one run: a minion need only be in one of them.
  std::vector<std::string> expect;
  std::vector<std::string> ignore;  // Globs of minions that do not count, whatever they did.
  bool run = false;              // Judge the whole orchestration or batch that each job belongs to.
  bool fail_on_changes = false;  // A changed or pending state fails the job.
};

struct Arrival {
  Time time = 0;
  bool succeeded = false;
};

struct Status {
  enum class Run { kJob, kOrchestration, kBatch };

  Job job;
  Verdict verdict = Verdict::kUnknown;
  bool known = false;
  bool expected_known = false;
  bool reused = false;   // The jid was published again with another function or other arguments.
  bool nocache = false;  // Its returns are not kept, so all minions stay missing.
  bool partial = false;
  bool unsettled = false;  // A wait timed out before it had settled, so more minions may come.
  std::vector<std::string> expected;
  std::vector<std::string> succeeded;  // These two hold unexpected minions too.
  std::vector<std::string> failed;
  std::vector<std::string> missing;
  std::vector<std::string> ignored;      // In none of the other lists.
  std::vector<std::string> conflicting;  // Sent returns that differ; the earliest counts.
  std::vector<std::string> killed;       // Among the failed.
  std::vector<std::string> changed;      // Have a state that changed something,
  std::vector<std::string> pending;      // or that would.
  bool drifted = false;                  // These fail the job, as the query asked.
  bool damaged = false;                  // A record could not be read, so the lists may be short.
  bool awaited = false;                  // Returns that it lacks may still come.

  // The lists and the verdict of a run cover all of its jobs.
  Run run = Run::kJob;
  bool inferred = false;            // Salt does not say that these jobs belong together.
  std::string step;                 // The id of the orchestration's state that launched it.
  std::vector<std::string> doubts;  // Why the run is not known to be whole, a sentence each.
  std::vector<Status> jobs;         // Its steps or slices.

  std::vector<std::string> dry;      // Minions whose state run was dry.
  std::vector<std::string> unsure;   // Among the missing, though they have probably run it.
  std::vector<Arrival> arrivals;     // Of its returns, oldest first.
  std::vector<std::string> remarks;  // What else is worth knowing, a sentence each.
};

// What the lists of minions do not tell, a sentence each: its doubts, its remarks and more.
std::vector<std::string> notes_of(const Status& status);

// One for each distinct jid or run, known or not, in the order given.
std::vector<Status> status(Cache& cache, const StatusQuery& query);

struct Progress {
  int64_t returned = 0;
  int64_t expected = 0;  // The returned and the missing.
  std::string outage;    // Why the store did not answer this time.
};

struct Patience {
  std::optional<Duration> timeout;
  Duration grace = 10 * kSecond;  // For a job, or its list of minions, to appear.
  Duration settle = 0;            // Ends only once nothing was added for this long.
  std::function<void(const Progress&)> on_poll;
  std::function<void(Return&)> on_return;  // Once for each return, with its payload.
  bool fail_fast = false;  // Ends at the first failure, which then outranks missing minions.
};

// Blocks until every expected minion has returned, or patience runs out. An outage is waited out:
// it throws kUnavailable only if nothing at all was learnt before the timeout.
std::vector<Status> wait(Cache& cache, const StatusQuery& query, const Patience& patience = {});

struct RetryCommand {
  std::string jid;
  std::vector<std::string> minions;
  std::string line;  // Quoted for a POSIX shell.
};

struct Retry {
  Verdict verdict = Verdict::kUnknown;
  std::vector<RetryCommand> commands;  // One for a job or a batch, and for each step that needs it.
  std::vector<std::string> notes;
};

// The `salt` commands that run jobs again on their failed and missing minions. Throws kUnknownJob,
// kUnavailable, or kInvalid if a command would be wrong.
Retry retry(Cache& cache, const StatusQuery& query);

// A job's arguments as msgpack, however long. Empty if it has none; throws kUnknownJob.
std::string arguments_of(Cache& cache, std::string_view jid);

// A job must meet every condition that is set.
struct JobFilter {
  std::vector<std::string> functions;  // Globs, as are the next three.
  std::vector<std::string> targets;
  std::vector<std::string> minions;  // Expected or returned.
  std::vector<std::string> users;
  std::vector<std::pair<std::string, std::string>> metadata;  // Each key, and a glob of its value.
  std::optional<Time> since;                                  // Bounds of the start, both included.
  std::optional<Time> until;
  bool failed = false;      // A minion failed.
  bool incomplete = false;  // Minions are missing, or it is not known who should answer.
  bool all = false;         // Also Salt's probes, and runners that only query the job cache.
  std::vector<Origin> origins;
};

struct JobsQuery {
  JobFilter filter;
  int64_t limit = 50;  // 0: no limit.
  std::string cursor;  // Of the last job of the page before.
};

struct ListedJob {
  Job job;
  Verdict verdict = Verdict::kIncomplete;
  bool nocache = false;
  std::optional<int64_t> expected;  // Counts of minions.
  int64_t succeeded = 0;
  int64_t failed = 0;
  int64_t missing = 0;
  std::string cursor;
  bool damaged = false;
};

// Newest first.
bool jobs(Cache& cache, const JobsQuery& query, const std::function<void(const ListedJob&)>& each);

// How the minions fared in the state runs, dry ones apart, that started in one span of time.
struct Outcomes {
  Time start = 0;
  Duration span = 0;
  int64_t succeeded = 0;
  int64_t failed = 0;
  int64_t missing = 0;
};

// Oldest first, from the span that holds `since`, and without the spans in which nothing ran. A
// span is a minute if `since` is at most 3 hours ago, an hour if at most 8 days, and else a day of
// UTC.
std::vector<Outcomes> outcomes_over_time(Cache& cache, Time since);

// A minion that owes a return, and what it last told one of Salt's probes about that job.
struct Outstanding {
  enum class State { kSilent, kRunning, kNotRunning };

  std::string minion;
  State state = State::kSilent;
  std::optional<Time> last_seen;  // Running,
  int64_t pid = 0;                // and as which process.
};

struct ActiveJob {
  Job job;
  bool expected_known = false;
  int64_t returned = 0;
  std::vector<Outstanding> outstanding;
};

// The jobs that still lack returns, newest first.
bool active(Cache& cache, const JobFilter& filter,
            const std::function<void(const ActiveJob&)>& each);

struct LatestQuery {
  std::vector<std::string> functions;  // Globs.
  bool all = false;                    // Salt's probes count as runs too.
  // These two choose among the latest runs; they never reach for an earlier one.
  bool failed = false;
  std::optional<Duration> older_than;
  bool highstate = false;  // Only real highstates count as runs: see RunKind.
};

struct Latest {
  std::vector<Return> returns;  // By minion, without payloads.
  bool partial = false;
  bool damaged = false;  // A record could not be read, so a minion may have a later run.
};

// Each minion's return that was received last, even if its job has expired. One that is dated in
// the future counts only if there is no other.
Latest latest(Cache& cache, const LatestQuery& query);

// A state that failed, changed something, or would. One with `names` is there once for each.
struct NotableState {
  std::string id;
  std::string function;  // "file.managed"
  std::string name;
  bool failed = false;
  std::string comment;
  bool pending = false;
  std::string sls;
  bool by_requisite = false;  // It failed only because a state that it requires did.
  // As the group's first minion sent them. Of a long text the end or the start is kept.
  std::string error_output;
  std::string diff;
  std::string changes;  // msgpack; empty if they are too large.
};

// Minions with the same result.
struct ResultGroup {
  enum class Outcome { kSucceeded, kFailed, kMissing, kKilled };

  Outcome outcome = Outcome::kMissing;
  std::vector<std::string> minions;
  int64_t retcode = 0;
  Withheld withheld = Withheld::kNo;
  std::string value;  // msgpack: the result less its states; empty if that leaves nothing.
  std::optional<std::vector<NotableState>> states;  // Of a state run; failures first.
  std::string jid;                                  // Of the job or the batch,
  std::string step;                                 // and of its state in an orchestration.
  int64_t left_out = 0;  // The size of a result that is too large for `value`.
};

// The largest group first and the missing minions last, holding only a few results at a time.
// Throws kUnknownJob.
bool summary(Cache& cache, std::string_view jid,
             const std::function<void(const ResultGroup&)>& each);

// The same for each job of the run that `jid` belongs to, with a batch's slices taken as one job.
Status summary_of_run(Cache& cache, std::string_view jid,
                      const std::function<void(const ResultGroup&)>& each);

}  // namespace jobcache
