#include "repair/losses.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/doubts.hpp"
#include "facts/job_record.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "facts/tally.hpp"
#include "storage/job_walker.hpp"
#include "transfer/walk.hpp"

namespace jobcache {
namespace {

// Nothing if the backend refuses. That damage is beyond its repair, and `verify` reports it.
template <class Step>
auto unless_refused(const Step& step) -> decltype(step()) {
  try {
    return step();
  } catch (const Error& error) {
    if (error.code() != Error::kFailed) throw;
    return {};
  }
}

// Gives `traces` a doubt for each return that a job with damage may have had.
void add_doubts(std::span<const Fact> heads, const std::set<std::string>& sound, Time started,
                std::vector<Fact>& traces) {
  std::vector<std::string> minions = expected_in(heads);
  for (const Fact& head : heads) {
    if (head.kind == Kind::kReturn) minions.push_back(head.key);
  }
  if (minions.empty()) minions.emplace_back();
  for (const std::string& minion : minions) {
    if (!sound.contains(minion)) traces.push_back(doubt_of_return(minion, started));
  }
}

bool add_traces(Store& store, const Position& job, Stamp stamp, std::vector<Fact>& traces) {
  const std::string& jid = job.job;
  const int64_t warnings = store.warnings();
  std::vector<Fact> heads = store.read({.jobs = {&jid, 1}});
  const int64_t unreadable = store.warnings() - warnings;
  if (unreadable > 0) traces.push_back(trace_of_unreadable(jid, heads, unreadable, stamp));

  std::ranges::sort(heads, by_identity);
  const std::vector<std::string> expected = expected_in(heads);
  std::set<std::string> sound_returns;
  bool damaged = unreadable > 0;
  for (const Fact& head : heads) {
    if (!is_known(head.kind)) continue;
    // A backend skips a record whose payload alone is damaged, and its head tells which it is.
    const Kinds kind = kinds(head.kind);
    const auto whole = store.read({Space::kJobs, {&jid, 1}, kind, kind, {&head.key, 1}});
    if (!whole.empty() && is_sound(whole[0])) {
      if (head.kind == Kind::kReturn) sound_returns.insert(head.key);
      continue;
    }
    damaged = true;
    auto trace = whole.empty() ? trace_of_lost(head, expected, stamp) : std::nullopt;
    if (trace) traces.push_back(std::move(*trace));
  }
  if (damaged) add_doubts(heads, sound_returns, job.started, traces);
  if (const auto tally = std::ranges::find_if(heads, is_tally); damaged && tally != heads.end()) {
    store.put(std::vector{voided(*tally)});
  }
  return true;
}

bool meets_damage(Store& store, const std::string& job) {
  const int64_t warnings = store.warnings();
  const std::vector<Fact> facts = store.read({.jobs = {&job, 1}});
  return store.warnings() > warnings ||
         std::ranges::any_of(facts, [](const Fact& fact) { return !intact(fact, false); });
}

}  // namespace

std::vector<std::string> expected_in(std::span<const Fact> facts) {
  std::vector<Fact> sound;
  for (const Fact& fact : facts) {
    const bool tells = fact.kind == Kind::kLoad || fact.kind == Kind::kRoster;
    if (tells && fact.space == Space::kJobs && intact(fact, false)) sound.push_back(fact);
  }
  return sound.empty() ? std::vector<std::string>() : assemble(sound, false).front().expected;
}

std::vector<Fact> leave_traces(Store& store, bool in_any_job, const DamagedJobs& damaged) {
  std::vector<Fact> traces;
  const Stamp stamp{system_time(), {}};
  if (unless_refused([&] { return meets_damage(store, kUnknownJobDamage); })) {
    traces.push_back(doubt_of_jobs(stamp.time));
  }
  const auto scan = [&store](const ScanQuery& query) {
    return Page{unless_refused([&] { return store.scan(query); })};
  };
  JobWalker(scan, {}).for_each_page({}, [&](const std::vector<Place>& page) {
    for (const auto& [space, job] : page) {
      if (job.job == kUnknownJobDamage || job.job == kUnindexedDamage) continue;
      if (!in_any_job && !damaged.contains({space, job.job})) continue;
      unless_refused([&, &job = job] { return add_traces(store, job, stamp, traces); });
    }
    return true;
  });
  for (const Fact& trace : traces) unless_refused([&] { return store.put({&trace, 1}); });
  return traces;
}

void confirm_traces(Store& store, std::span<const Fact> traces, std::vector<std::string>& repairs) {
  const std::string doubts_jobs = doubt_of_jobs(0).key;
  for (const Fact& trace : traces) {
    const bool gone = unless_refused([&] {
      store.put({&trace, 1});  // The backend may have refused it before.
      return is_still_lost(trace, store.read({.jobs = {&trace.job, 1}}));
    });
    if (gone) {
      repairs.push_back(
          concat("job ", in_quotes(trace.job),
                 " has lost a record, and is incomplete until an import restores it"));
    } else if (trace.key == doubts_jobs) {
      repairs.emplace_back(
          "the damage hides which job it hit, so no job from before this repair counts as "
          "succeeded");
    }
  }
}

}  // namespace jobcache
