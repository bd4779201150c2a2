#include "upkeep/rows.hpp"

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "request/request.hpp"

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
  return row.take();
}

bool answer_upkeep(Cache& cache, const Request& request, const RowSink& sink) {
  request.allow_only({"budget"});
  MapPacker row;
  row["finished"].boolean(upkeep(cache, request.duration("budget").value_or(kUpkeepBudget)));
  sink(row.take());
  return false;
}

bool answer_expire(Cache& cache, const Request& request, const RowSink& sink) {
  request.allow_only({"keep", "dry_run"});
  const ExpiryOrder order{
      .keep = request["keep"].text() == "forever" ? kForever : request.duration("keep"),
      .dry_run = request.flag("dry_run"),
      .each = [&sink](const ExpiredJob& expired) { sink(row_of(expired)); }};
  sink(row_of(expire(cache, order), order.dry_run));
  return false;
}

bool answer_stats(Cache& cache, const Request& request, const RowSink& sink) {
  request.allow_only({});
  const Stats answer = stats(cache);
  sink(row_of(answer));
  return answer.partial;
}

}  // namespace

void pack_seconds(Packer& packer, Duration duration) {
  if (duration % kSecond == 0) {
    packer.integer(duration / kSecond);
  } else {
    packer.number(static_cast<double>(duration) / kSecond);
  }
}

std::string row_of(const ExpiredJob& expired) {
  MapPacker row;
  row["jid"].text(expired.job.jid);
  row["function"].text(join(expired.job.functions, ","));
  row["started"].string(iso_time(expired.job.started));
  row["updated"].string(iso_time(expired.updated));
  row["reason"].string(expired.reason);
  if (expired.keep > 0) {
    pack_seconds(row["keep"], expired.keep);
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

std::string row_of(const Stats& stats) {
  MapPacker row;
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

std::span<const Question> upkeep_questions() {
  static constexpr Question kQuestions[] = {
      {"upkeep", answer_upkeep}, {"expire", answer_expire}, {"stats", answer_stats}};
  return kQuestions;
}

}  // namespace jobcache
