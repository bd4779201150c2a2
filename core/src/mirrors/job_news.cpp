#include "mirrors/job_news.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"
#include "mirrors/sink.hpp"
#include "privacy/rules.hpp"
#include "questions/filter.hpp"
#include "questions/rows.hpp"
#include "questions/status.hpp"
#include "salt/run_kind.hpp"
#include "storage/mirror_filter.hpp"
#include "storage/opening_ping.hpp"

namespace jobcache {
namespace {

enum MarkField { kToldAtField = kFirstOwnField, kToldStateField, kToldFailuresField };

// A mirror is told again only when this changes. Who is still missing is no part of it.
struct Gist {
  int64_t state = 0;
  uint64_t failures = 0;

  static Gist of(const Status& status) {
    const std::string names = Packer().texts(status.failed).texts(status.conflicting).take();
    return {static_cast<int64_t>(status.verdict), hash(names)};
  }
  static Gist in(const Summary& mark) {
    return {mark.integer(kToldStateField), mark[kToldFailuresField].unsigned_integer().value_or(0)};
  }
  bool operator==(const Gist&) const = default;
};

// A mark's rank counts down by two with each message. An odd one is left by a teller that was
// killed, and whose message may or may not have gone out.
bool is_unsure(const Fact* mark) { return mark != nullptr && mark->rank % 2 != 0; }

// With `when.minion`, the outcome is that of those minions alone.
bool meets(const Rule& when, const Status& status) {
  if (!job_meets(when, status.job)) return false;
  const bool succeeded = status.verdict == Verdict::kSucceeded;
  // Another master's job, or a late return to one that has expired: nothing is known to be amiss.
  if (status.job.origin == Origin::kForeign && !status.expected_known && status.failed.empty() &&
      when.outcome != Rule::Outcome::kAny)
    return false;
  if (when.minions.empty()) return accepts_outcome(when, succeeded);
  const auto among = [&when](const std::vector<std::string>& minions) {
    return std::ranges::any_of(minions,
                               [&](auto& each) { return any_matches(when.minions, each); });
  };
  if (among(status.failed) || among(status.missing) || among(status.conflicting)) {
    return accepts_outcome(when, false);
  }
  return among(status.succeeded) && accepts_outcome(when, true);
}

// A date that lies ahead was set by a wrong clock, and must not keep a message waiting.
Time after(Time time, Duration pause, Time now) {
  return time > now + kClockSkew ? now : time + std::min(pause, INT64_MAX / 2);
}

class Lookout {
 public:
  Lookout(Core& core, const Subscription& to, std::span<const std::string> jids,
          const NewsSince& since, Pace pace)
      : core_(core),
        to_(to),
        now_(core.now()),
        gathering_(pace == Pace::kShipper ? kGathering : 0),
        batch_key_(to.mirror + " batch") {
    const std::string import_key(kImportKey);
    const std::string keys[] = {to.mirror, batch_key_, import_key};
    Facts marks = core.storage.read({.jobs = jids, .kinds = kinds(Kind::kTold), .keys = keys});
    if (marks.partial) throw only_the_store_knows(jids.front());
    marks_ = std::move(marks.facts);
    const StatusQuery query{.jids = {jids.begin(), jids.end()}};
    const std::vector<Rollout> jobs = RolloutReader(core).read(query.jids, false);
    std::vector<Status> statuses = statuses_of(jobs, query);
    for (size_t i = 0; i < jobs.size(); ++i) {
      const JobRecord& record = jobs[i].record;
      if (record.partial) throw only_the_store_knows(record.job.jid);
      if (!record.known || record.nocache || !record.belongs_to.empty()) continue;
      if (!may_be_news(to.when, record.job)) continue;
      const Fact* imported = mark_on(record, import_key);
      const bool is_history = record.updated < since(record.job.jid) ||
                              (imported != nullptr && record.updated <= -imported->rank);
      if (is_history && mark_on(record, to.mirror) == nullptr) continue;
      if (may_be_slice(record.job) && record.complete()) look_at_batch(record);
      look_at(jobs[i], std::move(statuses[i]));
    }
  }

  Outlook outlook;

 private:
  const Fact* mark_on(const JobRecord& record, const std::string& key) const {
    const Fact wanted{.kind = Kind::kTold, .job = record.job.jid, .key = key};
    const auto found = std::ranges::lower_bound(marks_, wanted, by_identity);
    return found != marks_.end() && found->identity() == wanted.identity() ? &*found : nullptr;
  }

  void look_at(const Rollout& job, Status status) {
    const JobRecord& record = job.record;
    const Fact* mark = mark_on(record, to_.mirror);
    const std::optional<Gist> told = mark ? std::optional(Gist::in(Summary(*mark))) : std::nullopt;
    const bool is_news =
        told ? told != Gist::of(status) || is_unsure(mark) : meets(to_.when, status);
    const bool skipped_the_rest =
        status.run == Status::Run::kBatch && !status.awaited && !status.missing.empty();
    const bool over = status.verdict <= Verdict::kFailed || skipped_the_rest;

    const Time end = over ? now_ : after(record.updated, core_.options.abandon_after, now_);
    Time due = end;
    if (is_news && !status.failed.empty() &&
        (!told || told->failures != Gist::of(status).failures)) {
      const auto failure = std::ranges::find(status.arrivals, false, &Arrival::succeeded);
      Time from = failure != status.arrivals.end() ? failure->time : record.updated;
      if (mark != nullptr) from = std::max(from, Summary(*mark).integer(kToldAtField));
      due = std::min(due, gathering_ > 0 ? after(from, gathering_, now_) : now_);
    }
    if (is_unsure(mark) && told == Gist::of(status)) due = now_;
    if (end > now_) outlook.later[record.job.jid] = due > now_ ? due : end;
    if (is_news && due <= now_) add_news(record, to_.mirror, job, std::move(status));
  }

  // Before Salt 3008 only the ping that opened a batch names the minions that it skipped. The slice
  // that reaches the last of the others tells of them.
  void look_at_batch(const JobRecord& slice) {
    if (const Fact* mark = mark_on(slice, batch_key_); mark != nullptr && !is_unsure(mark)) return;
    const std::span<const Launch> launches = launches_up_to(slice.job);
    const auto own = std::ranges::find(
        launches, slice.job.jid, [](const Launch& each) -> auto& { return each.job.jid; });
    const auto batch =
        own == launches.end() ? std::nullopt : infer_batch(core_.storage, launches, *own);
    if (!batch || batch->slices.back() != slice.job.jid || batch->ping.complete()) return;
    const Rollout rollout = tree_of(core_.storage, *batch);
    if (rollout.going_on || rollout.record.expected.empty()) return;
    Status status = statuses_of({rollout}, {}).front();
    if (meets(to_.when, status)) add_news(slice, batch_key_, rollout, std::move(status));
  }

  // From early enough to hold the ping of the batch that `slice` may belong to.
  std::span<const Launch> launches_up_to(const Job& slice) {
    if (slice.started < first_ || slice.started > last_) {
      launches_.clear();
      last_ = slice.started + kAfterShortPing;
      first_ = last_ + 1;
    }
    for (Time earliest = slice.started;;) {
      for (const Launch& each : launches_) {
        if (may_be_slice(each.job) && each.job.user == slice.user &&
            each.job.functions == slice.functions) {
          earliest = std::min(earliest, each.job.started);
        }
      }
      const Time wanted = std::max(earliest, slice.started - kDay) - kAfterShortPing;
      if (wanted >= first_) return launches_;
      const std::vector<Launch> more = launches_between(core_.storage, wanted, first_ - 1);
      launches_.insert(launches_.begin(), more.begin(), more.end());
      first_ = wanted;
    }
  }

  // The mark is dated as the job's start, so that it does not lengthen the job's life.
  void add_news(const JobRecord& record, const std::string& key, const Rollout& job,
                Status status) {
    const Fact* earlier = mark_on(record, key);
    const Gist gist = Gist::of(status);
    const bool again = is_unsure(earlier) && Gist::in(Summary(*earlier)) == gist;
    const int64_t number = (earlier != nullptr ? (1 - earlier->rank) / 2 : 0) + (again ? 0 : 1);
    const auto mark = [&](int64_t rank) {
      Fact fact =
          new_fact(Space::kJobs, Kind::kTold, record.job.jid, key, {record.job.started, {}});
      fact.rank = rank;
      fact.digest = hash(concat(number, " ", gist.state), gist.failures);
      MapPacker summary;
      summary.numbered(kToldAtField).integer(now_);
      summary.numbered(kToldStateField).integer(gist.state);
      summary.numbered(kToldFailuresField).unsigned_integer(gist.failures);
      seal(fact, std::move(summary));
      return fact;
    };
    outlook.due.push_back({job, std::move(status), record.updated, number > 1, mark(1 - 2 * number),
                           mark(-2 * number)});
  }

  Core& core_;
  const Subscription& to_;
  Time now_;
  Duration gathering_;
  std::string batch_key_;
  std::vector<Fact> marks_;
  std::vector<Launch> launches_;  // All that started from `first_` to `last_`.
  Time first_ = 0;
  Time last_ = -1;
};

}  // namespace

bool may_be_news(const Rule& when, const Job& job) {
  return functions_pass(job.functions, {}, false) && job_meets(when, job);
}

Outlook look_at_jobs(Core& core, const Subscription& to, std::span<const std::string> jids,
                     const NewsSince& since, Pace pace) {
  return std::move(Lookout(core, to, jids, since, pace).outlook);
}

Fact message_of(Core& core, const JobNews& news) {
  const Status& status = news.status;
  const std::string row = row_of(status);
  MapPacker data;
  for (const auto& [key, value] : Value::trusted(row).entries()) data[key.text()].value(value);
  const Job& asked = status.job;
  data["dry_run"].boolean((!status.dry.empty() && status.dry.size() == status.arrivals.size()) ||
                          asked_run(asked.functions, Value::trusted(asked.arguments)).kind ==
                              RunKind::kDry);
  std::vector<std::string> groups;
  const auto add_failures = [&](const Rollout& job) {
    if (status.failed.empty()) return;
    try {
      const bool partial = summary_of(core.storage, job, [&](const ResultGroup& group) {
        using enum ResultGroup::Outcome;
        if (group.outcome == kFailed || group.outcome == kKilled)
          groups.push_back(row_of(group, false));
      });
      if (partial) throw only_the_store_knows(job.record.job.jid);
    } catch (const Error& error) {
      // A result that cannot be read must not hold up this message, nor all behind it.
      if (error.code() == Error::kUnavailable) throw;
    }
  };
  if (news.job.jobs.empty()) add_failures(news.job);
  std::ranges::for_each(news.job.jobs, add_failures);
  Packer& failures = data["failures"].array(groups.size());
  for (const std::string& group : groups) failures.raw(group);
  data["correction"].boolean(news.is_correction);
  return message_fact(Kind::kFinished, status.job.jid, {}, news.mark.digest,
                      status.verdict == Verdict::kSucceeded, data.take(), core.stamp());
}

}  // namespace jobcache
