#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <jobcache/cache.hpp>
#include <set>
#include <tuple>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "facts/intake.hpp"
#include "facts/seal.hpp"
#include "queued_runs.hpp"
#include "storage/granted_storage.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

Options completed(Options options) {
  if (options.master.empty()) {
    char name[256] = {};
    gethostname(name, sizeof name - 1);
    options.master = name;
  }
  options.master.resize(std::min<size_t>(options.master.size(), JOBCACHE_MAX_NAME));
  options.limits.id_length = std::min<int64_t>(options.limits.id_length, JOBCACHE_MAX_NAME);
  return options;
}

// Returns the last return's verdict.
int write_returns(Core& core, std::span<const std::string_view> payloads) {
  const Stamp stamp = core.stamp();
  std::vector<Fact> facts;
  facts.reserve(payloads.size() + 1);
  std::optional<std::string> refusal;
  // A job's load goes with its returns every time, and nearly always loses. Remembering that it is
  // there would be wrong whenever the job has just expired.
  std::set<std::string> has_load;
  std::vector<std::tuple<size_t, Return, std::string_view>> state_runs;  // By their loads' places.
  for (const std::string_view payload : payloads) {
    CheckedReturn checked(core.options, payload);
    if (payloads.size() == 1 || has_load.insert(checked.jid()).second) {
      if (checked.outcome().kind != RunKind::kOther) {
        state_runs.emplace_back(facts.size(), checked.outcome(), payload);
      }
      facts.push_back(checked.derived_load(stamp));
    }
    checked.add_kills(stamp, facts);
    facts.push_back(checked.fact(stamp));
    if (!refusal) refusal = checked.refusal();
  }
  const auto receipts = core.write(facts);
  for (const auto& [load, outcome, payload] : state_runs) {
    if (receipts[load].verdict == JOBCACHE_ADDED) link_queued_run(core, outcome, payload, stamp);
  }
  if (refusal) throw Error(Error::kInvalid, *refusal);
  return receipts.empty() ? JOBCACHE_ADDED : receipts.back().verdict;
}

}  // namespace

const char* version() { return JOBCACHE_VERSION; }

Core::Core(Options given)
    : options(completed(std::move(given))), owned_storage(open_storage(options)) {}

std::vector<jobcache_receipt> Core::write(std::span<const Fact> facts) {
  if (!options.write_problem.empty()) throw Error(Error::kInvalid, options.write_problem);
  return storage.put(facts);
}

Cache::Cache(Options options) : core_(std::make_unique<Core>(std::move(options))) {}
Cache::Cache(Cache&& other) noexcept = default;
Cache& Cache::operator=(Cache&& other) noexcept = default;
Cache::~Cache() = default;

void Cache::set_nocache(std::string_view jid) {
  check_id(jid, "jid", core_->options.limits);
  const Fact fact = nocache_fact(jid, core_->stamp());
  core_->storage.put({&fact, 1});
}

void Cache::save_load(std::string_view jid, std::string_view load,
                      const std::optional<std::vector<std::string>>& minions) {
  std::vector<Fact> facts;
  take_load(core_->options, jid, load, minions, core_->stamp(), facts);
  core_->write(facts);
}

void Cache::save_minions(std::string_view jid, const std::vector<std::string>& minions,
                         std::string_view syndic) {
  std::vector<Fact> facts;
  take_roster(core_->options, jid, {.minions = minions, .syndic = std::string(syndic)},
              core_->stamp(), facts);
  core_->write(facts);
}

bool Cache::save_return(std::string_view payload) {
  const int verdict = write_returns(*core_, {&payload, 1});
  return verdict == JOBCACHE_ADDED || verdict == JOBCACHE_DROPPED;
}

void Cache::save_returns(std::span<const std::string_view> payloads) {
  write_returns(*core_, payloads);
}

void Cache::save_end_time(std::string_view jid, std::string_view text) {
  check_id(jid, "jid", core_->options.limits);
  const Fact fact = end_time_fact(jid, text, core_->stamp());
  core_->write({&fact, 1});
}

std::optional<Load> Cache::load(std::string_view jid) {
  if (jid.size() > JOBCACHE_MAX_NAME) return std::nullopt;
  const std::string jobs[] = {std::string(jid)};
  const Facts read =
      core_->storage.read({.jobs = jobs,
                           .kinds = kinds(Kind::kLoad, Kind::kRoster, Kind::kEndTime),
                           .payloads = kinds(Kind::kLoad)});
  if (read.facts.empty() || read.facts[0].kind != Kind::kLoad) {
    if (read.partial) throw only_the_store_knows(jid);
    return std::nullopt;
  }
  JobRecord record = std::move(assemble(read.facts, read.partial)[0]);
  return Load{std::move(record.job), payload_of(read.facts[0]), std::move(record.listed),
              std::move(record.end_time), read.partial};
}

bool Cache::returns(std::string_view jid, const std::vector<std::string>& minions,
                    const std::function<void(Return&)>& each) {
  Storage& storage = core_->storage;
  if (jid.size() > JOBCACHE_MAX_NAME) throw unknown_job(jid);
  const std::string jobs[] = {std::string(jid)};
  // Named minions are read by key, so that one of a huge job costs no more than one of a small job.
  const Kinds wanted = minions.empty() ? kAllKinds : kAllKinds & ~kinds(Kind::kReturn);
  Facts read = storage.read({.jobs = jobs, .kinds = wanted & ~kinds(Kind::kConflict)});
  std::vector<std::string> keys = minions;
  std::erase_if(keys, [](const std::string& id) { return id.size() > JOBCACHE_MAX_NAME; });
  sort_distinct(keys);
  if (!keys.empty() && !read.facts.empty()) {
    Facts named = storage.read({Space::kJobs, jobs, kinds(Kind::kReturn), 0, keys});
    std::ranges::move(named.facts, std::back_inserter(read.facts));
    std::ranges::sort(read.facts, by_identity);
    read.partial |= named.partial;
  }
  std::vector<JobRecord> records = assemble(read.facts, read.partial);
  if (records.empty() || !records[0].known) {
    throw read.partial ? only_the_store_knows(jid) : unknown_job(jid);
  }
  JobRecord& record = records[0];
  if (!record.soft_kills.empty()) complete(storage, record);
  return with_payloads(storage, record.returns, each) || record.partial;
}

}  // namespace jobcache
