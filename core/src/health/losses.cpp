#include "health/losses.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/codec.hpp"
#include "facts/job_record.hpp"
#include "facts/kinds.hpp"
#include "storage/job_walker.hpp"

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

bool add_traces(Store& store, const std::string& jid, Stamp stamp, std::vector<Fact>& traces) {
  const int64_t warnings = store.warnings();
  std::vector<Fact> heads = store.read({.jobs = {&jid, 1}});
  if (store.warnings() > warnings) traces.push_back(trace_of_unreadable(jid, heads, stamp));

  // A record whose payload alone is damaged goes too, and its head tells which it is.
  std::ranges::sort(heads, by_identity);
  const std::vector<std::string> expected = expected_in(heads);
  for (const Fact& head : heads) {
    auto trace = is_known(head.kind) ? trace_of_lost(head, expected, stamp) : std::nullopt;
    const Kinds kind = kinds(head.kind);
    if (trace && store.read({Space::kJobs, {&jid, 1}, kind, kind, {&head.key, 1}}).empty()) {
      traces.push_back(std::move(*trace));
    }
  }
  return true;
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

std::vector<Fact> traces_of_skipped(Store& store) {
  std::vector<Fact> traces;
  const Stamp stamp{system_time(), {}};
  const auto scan = [&store](const ScanQuery& query) {
    return Page{unless_refused([&] { return store.scan(query); })};
  };
  JobWalker(scan, {}).for_each_page({}, [&](const std::vector<Place>& page) {
    for (const Place& place : page) {
      unless_refused([&] { return add_traces(store, place.position.job, stamp, traces); });
    }
    return true;
  });
  return traces;
}

void leave_traces(Store& store, std::span<const Fact> traces, std::vector<std::string>& repairs) {
  for (const Fact& trace : traces) {
    const bool gone = unless_refused([&] {
      const int64_t warnings = store.warnings();
      const std::vector<Fact> left = store.read({.jobs = {&trace.job, 1}});
      return store.warnings() == warnings && !left.empty() && is_still_lost(trace, left);
    });
    if (!gone) continue;
    store.put({&trace, 1});
    repairs.push_back(concat("job ", in_quotes(trace.job),
                             " has lost a record, and is incomplete until an import restores it"));
  }
}

}  // namespace jobcache
