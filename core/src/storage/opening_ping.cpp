#include "storage/opening_ping.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "salt/outcome.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {

bool is_ping(const Job& job) {
  return job.origin == Origin::kPublished && job.functions.size() == 1 &&
         job.functions[0] == "test.ping";
}

// `batch.started` may be earlier than the ping: with --async, Salt draws the jid first.
std::optional<JobRecord> opening_ping(Storage& storage, const Job& batch, Time now) {
  const Facts own = storage.read({.jobs = {&batch.jid, 1}, .kinds = kinds(Kind::kLoad)});
  const std::optional<Job> slice =
      own.facts.empty() ? std::nullopt : std::optional(job_of(own.facts[0]));
  const Time published = slice ? own.facts[0].time : now;
  const JobRange range{.newest_first = true,
                       .after = {published + 1, {}},
                       .last = Position{published - kAfterShortPing, {}}};
  std::optional<JobRecord> ping;
  JobWalker walker(storage);
  walker.for_each_page(range, [&](std::vector<Place>& page) {
    const std::vector<Fact> loads = walker.read(page, kinds(Kind::kLoad));
    return std::ranges::none_of(page, [&](const Place& place) {
      const auto load = facts_of(loads, place);
      if (load.empty() || load[0].job == batch.jid) return false;
      const Job job = job_of(load[0]);
      if (!is_ping(job) || (slice && job.user != slice->user)) return false;
      // Only a list is long enough for Salt to trim.
      const bool trimmed = join(batch.targets, ",") == kTrimmedValue && job.target_type == "list";
      if (!trimmed && join(job.targets, ",") != join(batch.targets, ",")) return false;
      ping = read_job(storage, job.jid, kinds(Kind::kLoad, Kind::kRoster));
      return true;
    });
  });
  return ping;
}

}  // namespace jobcache
