// The table's entries for upkeep, with their rows.
#include <jobcache/upkeep.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "question.hpp"

namespace jobcache {
namespace {

std::string packed(const FunctionStats& function) {
  MapPacker row;
  row["function"].text(function.function);
  row["jobs"].integer(function.jobs);
  row["returns"].integer(function.returns);
  row["size"].integer(function.size);
  return row.take();
}

std::string packed(const SpoolStats& spool) {
  MapPacker row;
  row["store"].text(spool.store);
  row["mirror"].boolean(spool.mirror);
  row["facts"].integer(spool.facts);
  row["bytes"].integer(spool.bytes);
  spool.age ? row["age"].integer(*spool.age / kSecond) : row["age"].nil();
  row["rejected"].integer(spool.rejected);
  row["cap"].integer(spool.cap);
  row["outcomes_only"].integer(spool.outcomes_only);
  row["shipper"].boolean(spool.has_shipper);
  spool.outage.empty() ? row["outage"].nil() : row["outage"].text(spool.outage);
  return row.take();
}

std::string row_of(const ExpiredJob& expired) {
  MapPacker row;
  row["jid"].text(expired.job.jid);
  row["function"].text(join(expired.job.functions, ","));
  row["started"].string(iso_time(expired.job.started));
  row["updated"].string(iso_time(expired.updated));
  row["reason"].string(expired.reason);
  if (expired.keep > 0) {
    row["keep"].seconds(expired.keep);
  } else {
    row["keep"].nil();
  }
  return row.take();
}

std::string row_of(const ExpiryReport& report, bool dry_run) {
  MapPacker row;
  row["jobs"].integer(report.jobs);
  row["events"].integer(report.events);
  row["size"].integer(report.size);
  row["dry_run"].boolean(dry_run);
  return row.take();
}

std::string row_of(const Stats& stats, bool detailed, int64_t max_size) {
  MapPacker row;
  if (detailed && max_size > 0) row["max_size"].integer(max_size);
  // A count that could not be taken is not 0.
  const auto count = [&](std::string_view name, std::optional<int64_t> value) {
    value && !stats.partial ? row[name].integer(*value) : row[name].nil();
  };
  count("jobs", stats.jobs);
  count("returns", stats.returns);
  count("events", stats.events);
  count("conflicts", stats.conflicts);
  count("payload_bytes", stats.payload_bytes);
  count("stored_bytes", stats.stored_bytes);
  count("size", stats.size);
  count("backend_bytes", stats.backend_bytes);
  if (detailed) count("follower_lag", stats.follower_lag / kSecond);
  stats.oldest ? row["oldest"].string(iso_time(*stats.oldest)) : row["oldest"].nil();

  Packer& functions = row["functions"].array(stats.functions.size());
  for (const FunctionStats& function : stats.functions) functions.raw(packed(function));
  Packer& spools = row["spools"].array(stats.spools.size());
  for (const SpoolStats& spool : stats.spools) spools.raw(packed(spool));
  Packer& policies = row["policies"].map(stats.policies.size());
  for (const MasterPolicy& each : stats.policies) {
    policies.text(each.master).raw(from_json(each.policy));
  }
  row["policies_differ"].boolean(stats.policies_differ);
  row["partial"].boolean(stats.partial);
  return row.take();
}

Exit answer_upkeep(Cache& cache, const Request& request, const Reply& reply) {
  MapPacker row;
  row["finished"].boolean(upkeep(cache, request.duration("budget").value_or(kUpkeepBudget)));
  reply.row(row.take());
  return Exit::kFine;
}

const Parameter kBudget{"budget", Parameter::kDuration, "DURATION", "Stop after about this long"};

const Registered<Question> kUpkeepQuestion(
    {.name = "upkeep",
     .summary = "Do one round of what a master does every minute: drain, then expire",
     .parameters = {kBudget},
     .answer = answer_upkeep,
     .one_row = true,
     .writes = true});

std::string row_of(const DrainReport& report) {
  MapPacker row;
  row["drained"].integer(report.drained);
  row["rejected"].integer(report.rejected);
  row["finished"].boolean(report.finished);
  return row.take();
}

Exit answer_drain(Cache& cache, const Request& request, const Reply& reply) {
  reply.row(row_of(cache.drain(request.duration("budget").value_or(kMinute))));
  return Exit::kFine;
}

const Registered<Question> kDrainQuestion(
    {.name = "drain",
     .summary = "Move what waits in the spool to the store and the mirrors",
     .parameters = {kBudget},
     .answer = answer_drain,
     .one_row = true,
     .writes = true});

Exit answer_ship(Cache& cache, const Request& request, const Reply& reply) {
  reply.row(row_of(cache.ship(request.count("destination").value_or(0),
                              request.duration("budget").value_or(kSecond))));
  return Exit::kFine;
}

const Registered<Question> kShipQuestion(
    {.name = "ship",
     .summary = "Take one step as the shipper of the store or of a mirror",
     .parameters = {{"destination", Parameter::kCount, "NUMBER",
                     "0 for the store, then the mirrors"},
                    kBudget},
     .answer = answer_ship,
     .one_row = true,
     .writes = true});

Exit answer_destinations(Cache& cache, const Request& /*request*/, const Reply& reply) {
  reply.row(Packer().unsigned_integer(cache.destinations()).take());
  return Exit::kFine;
}

const Registered<Question> kDestinationsQuestion({.name = "destinations",
                                                  .summary = "Count the store and the mirrors",
                                                  .answer = answer_destinations,
                                                  .one_row = true});

Exit answer_expire(Cache& cache, const Request& request, const Reply& reply) {
  const ExpiryOrder order{request.duration("keep"), request.flag("dry_run"),
                          [&reply](const ExpiredJob& expired) { reply.row(row_of(expired)); },
                          request.text("forget_master").value_or("")};
  reply.row(row_of(expire(cache, order), order.dry_run));
  return Exit::kFine;
}

const Registered<Question> kExpireQuestion(
    {.name = "expire",
     .summary = "Erase the jobs and events that are past their retention or over max_size",
     .examples = "jobcache expire --dry-run\n"
                 "jobcache --url sqlite:///srv/jobs.db expire --keep 7d",
     .parameters = {{"keep", Parameter::kRetention, "DURATION",
                     "Such as 7d or forever, in place of keep_jobs_seconds"},
                    {"dry_run", Parameter::kFlag, "",
                     "Show what would go and by which rule, and change nothing"},
                    {"forget_master", Parameter::kText, "ID",
                     "Stop keeping jobs for the spool of a master that is gone for good"}},
     .answer = answer_expire,
     .command = "expire",
     .writes = true});

Exit answer_stats(Cache& cache, const Request& /*request*/, const Reply& reply) {
  const Stats answer = stats(cache);
  reply.row(row_of(answer, reply.detailed, cache.core().options.max_size));
  return exit_of_listing(answer.partial);
}

const Registered<Question> kStatsQuestion(
    {.name = "stats",
     .summary = "Show what the store holds, what takes the room, and what waits in the spool",
     .examples = "jobcache stats\n"
                 "jobcache stats --out prometheus > jobcache.tmp; mv jobcache.tmp jobcache.prom",
     .answer = answer_stats,
     .command = "stats",
     .runner_key = "stats",
     .one_row = true});

}  // namespace
}  // namespace jobcache
