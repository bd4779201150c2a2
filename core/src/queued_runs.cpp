#include "queued_runs.hpp"

#include <algorithm>
#include <jobcache/error.hpp>

#include "base/json.hpp"
#include "facts/intake.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

constexpr Duration kMinionClockSkew = 5 * kMinute;

// Nothing if the load is gone. Stored arguments compare alike, whatever was masked in them.
std::optional<std::string> stored_arguments(Storage& storage, const std::string& jid) {
  const Kinds load = kinds(Kind::kLoad);
  const Facts read = storage.read({Space::kJobs, {&jid, 1}, load, load});
  if (read.facts.empty()) return std::nullopt;
  const std::string payload = payload_of(read.facts[0]);
  const Value arguments = Envelope(Value::trusted(payload)).arguments;
  return arguments.size() > 0 ? to_json(arguments) : "";
}

// The jobs like `stray` that were published as its jid was drawn, and still await its minion.
std::vector<std::string> jobs_that_fit(Storage& storage, const Job& stray, Time drawn,
                                       const std::string& minion) {
  std::vector<std::string> alike;
  JobWalker walker(storage);
  const JobRange range{.after = {drawn - kMinionClockSkew, {}},
                       .last = Position{drawn + kMinionClockSkew, {}}};
  walker.for_each_page(range, [&](std::vector<Place>& page) {
    for (const Fact& load : walker.read(page, kinds(Kind::kLoad))) {
      if (source_of(load.rank) == LoadSource::kDerived) continue;
      const Job job = job_of(load);
      if (job.functions == stray.functions && (stray.user.empty() || job.user == stray.user)) {
        alike.push_back(job.jid);
      }
    }
    return true;
  });
  if (walker.partial() || alike.empty()) return {};
  const auto arguments = stored_arguments(storage, stray.jid);
  std::erase_if(alike, [&](const std::string& jid) {
    const auto record = read_job(storage, jid);
    return !record || record->nocache || !std::ranges::binary_search(record->missing(), minion) ||
           stored_arguments(storage, jid) != arguments;
  });
  return alike;
}

std::string as_return_to(const std::string& jid, Value payload, const std::string& own_jid) {
  MapPacker copy;
  for (const auto& [key, value] : payload.entries()) {
    key.text() == "jid" ? copy.keyed(key).text(jid) : copy.keyed(key).value(value);
  }
  copy[kQueuedAsKey].text(own_jid);
  return copy.take();
}

}  // namespace

void link_queued_run(Core& core, const Return& outcome, std::string_view payload, Stamp stamp) {
  const auto drawn = time_of_jid(outcome.jid);
  if (!drawn || std::ranges::none_of(outcome.functions, runs_states)) return;
  const Value fields = Value::trusted(payload);
  if (origin_of(fields, LoadSource::kDerived) != Origin::kForeign) return;
  // A minion may queue by its own settings, but in a burst only a sure sign is worth a read.
  if (!asked_run(outcome.functions, Envelope(fields).arguments).queues &&
      core.storage.defers_writes()) {
    return;
  }
  std::vector<std::string> jids;
  try {
    const auto stray =
        read_job(core.storage, outcome.jid, kinds(Kind::kLoad, Kind::kRoster, Kind::kQueued));
    if (!stray || stray->partial || stray->job.origin != Origin::kForeign ||
        !stray->expected.empty()) {
      return;
    }
    jids = jobs_that_fit(core.storage, stray->job, std::min(*drawn, stamp.time), outcome.minion);
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;
  }
  if (jids.empty()) return;

  std::vector<Fact> facts;
  if (jids.size() == 1) {
    const std::string copy = as_return_to(jids[0], fields, outcome.jid);
    facts.push_back(CheckedReturn(core.options, copy).fact(stamp));
  } else {
    for (const std::string& jid : jids) {
      facts.push_back(queued_fact(jid, outcome.minion, {&outcome.jid, 1}, stamp));
    }
  }
  facts.push_back(queued_fact(outcome.jid, outcome.minion, jids, stamp));
  core.write(facts);
}

}  // namespace jobcache
