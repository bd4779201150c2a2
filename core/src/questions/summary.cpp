#include <algorithm>
#include <jobcache/changes.hpp>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/gist.hpp"
#include "base/hash.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "facts/intake.hpp"
#include "questions/status.hpp"
#include "salt/state_report.hpp"
#include "slices/followed_job.hpp"

namespace jobcache {

// The results that have been grouped, also those of a job's earlier returns.
struct ResultsMet {
  std::unordered_map<uint64_t, size_t> sharing;  // By exact key.
  std::unordered_set<uint64_t> alone;            // The other keys of those that none shared.
};

namespace {

// A larger return is not even read, unless it has states.
constexpr int64_t kLargestValue = 16 << 20;
constexpr size_t kLongestStateText = 64 << 10;

bool is_left_out(const Return& answer) {
  return answer.size > kLargestValue && state_count(answer.states) == 0;
}

// Equal for equal values, whatever the order of their maps' keys.
uint64_t fingerprint(Value value, uint64_t seed) {
  if (value.is(Value::Type::kMap)) {
    uint64_t sum = hash("map", seed);
    for (const auto& [key, item] : value.entries())
      sum += fingerprint(item, fingerprint(key, seed));
    return hash("end", sum);
  }
  if (value.is(Value::Type::kArray)) {
    seed = hash("array", seed);
    for (const Value item : value.items()) seed = fingerprint(item, seed);
    return hash("end", seed);
  }
  return hash(value.bytes(), seed);
}

// Each is equal for the returns of one group.
struct ResultKey {
  uint64_t exact = 0;
  uint64_t but_for_id = 0;  // State runs often have the minion's own id in a path.
};

// Without a payload, only the outcome tells returns apart.
ResultKey result_key(Storage& storage, const Return& answer) {
  Packer outcome;
  outcome.boolean(answer.succeeded).integer(answer.retcode);
  outcome.integer(static_cast<int>(answer.withheld));
  if (is_left_out(answer)) {
    const ReadQuery own{
        Space::kJobs, {&answer.jid, 1}, kinds(Kind::kReturn), 0, {&answer.minion, 1}};
    for (const Fact& fact : storage.read(own).facts) outcome.unsigned_integer(fact.digest);
  }
  const uint64_t seed = hash(outcome.bytes());
  if (answer.payload.empty() || answer.withheld != Withheld::kNo) return {seed, seed};

  const ResultParts parts(answer.payload);
  const uint64_t rest = fingerprint(Value::trusted(parts.rest), seed);
  ResultKey sums{rest, rest};
  for (const StateReport& state : parts.states) {
    if (state.result == StateResult::kOk) break;
    const auto result = static_cast<uint64_t>(state.result);
    const bool failed = state.result == StateResult::kFailed;
    const std::string errors = failed ? last_bytes(state.error_output(), kLongestStateText) : "";
    const uint64_t ending = gist_of(errors, answer.minion, result);
    const std::string comment = state.comment();
    sums.exact += hash(comment, hash(state.key, ending));
    sums.but_for_id +=
        hash(anonymous(comment, answer.minion), hash(anonymous(state.key, answer.minion), ending));
  }
  return sums;
}

struct Members {
  std::vector<const Return*> returns;
  bool but_for_id = false;

  const Return& first() const { return *returns.front(); }
};

// The largest first. Ids are overlooked only for results that no other minion has exactly: an id
// may be a word, such as "mail", that all the results hold.
std::vector<Members> grouped(std::span<const Return> returns, std::span<const ResultKey> keys,
                             ResultsMet& met) {
  auto& sharing = met.sharing;
  for (const ResultKey& each : keys) ++sharing[each.exact];
  std::vector<Members> groups;
  std::map<std::pair<bool, uint64_t>, size_t> places;
  for (size_t i = 0; i < returns.size(); ++i) {
    const bool alone = sharing[keys[i].exact] == 1;
    const auto [place, is_new] =
        places.try_emplace({alone, alone ? keys[i].but_for_id : keys[i].exact}, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].returns.push_back(&returns[i]);
    groups[place->second].but_for_id = alone && !met.alone.insert(keys[i].but_for_id).second;
  }
  std::sort(groups.begin(), groups.end(), [](const Members& a, const Members& b) {
    if (a.returns.size() != b.returns.size()) return a.returns.size() > b.returns.size();
    return std::tie(a.first().succeeded, a.first().minion) <
           std::tie(b.first().succeeded, b.first().minion);
  });
  return groups;
}

ResultGroup group_of(const Members& members, const Return& sample) {
  ResultGroup group{.outcome = sample.succeeded ? ResultGroup::Outcome::kSucceeded
                                                : ResultGroup::Outcome::kFailed,
                    .retcode = sample.retcode,
                    .withheld = sample.withheld};
  for (const Return* member : members.returns) group.minions.push_back(member->minion);
  std::ranges::sort(group.minions);
  if (is_left_out(sample)) group.left_out = sample.size;
  if (sample.payload.empty() || sample.withheld != Withheld::kNo) return group;

  ResultParts parts(sample.payload);
  group.value = std::move(parts.rest);
  if (!parts.states.empty()) group.states.emplace();
  const std::string id = members.but_for_id ? sample.minion : "";
  for (const StateReport& state : parts.states) {
    if (state.result == StateResult::kOk) break;
    const std::string_view changes = state.fields["changes"].bytes();
    group.states->push_back({anonymous(state.id(), id), state.function(),
                             anonymous(state.name(), id), state.result == StateResult::kFailed,
                             anonymous(state.comment(), id), state.result == StateResult::kPending,
                             std::string(state.sls()), state.failed_by_requisite(),
                             anonymous(last_bytes(state.error_output(), kLongestStateText), id),
                             cut_to_bytes(state.diff(), kLongestStateText),
                             std::string(changes.size() > kLongestStateText ? "" : changes)});
  }
  return group;
}

// As with_payloads, for any returns. Gives each one's index, and those that are damaged or left out
// without a payload.
bool with_all(Storage& storage, std::span<const Return> returns,
              const std::function<void(size_t, const Return&)>& each) {
  bool partial = false;
  for (size_t next = 0; next < returns.size();) {
    if (is_left_out(returns[next])) {
      each(next, returns[next]);
      ++next;
      continue;
    }
    size_t end = next + 1;  // One read takes one job's returns, in order of minion.
    while (end < returns.size() && returns[end].jid == returns[next].jid &&
           returns[end].minion > returns[end - 1].minion && !is_left_out(returns[end])) {
      ++end;
    }
    partial |= with_payloads(storage, returns.subspan(next, end - next), [&](Return& answer) {
      for (; returns[next].minion != answer.minion; ++next) each(next, returns[next]);
      each(next++, answer);
    });
    for (; next < end; ++next) each(next, returns[next]);
  }
  return partial;
}

using EachGroup = std::function<void(const ResultGroup&)>;

// Memory stays bounded even when all results differ: the first pass keeps only who belongs
// together, and the second reads one sample a group again.
bool summarise(Storage& storage, const Rollout& rollout, const EachGroup& each,
               ResultsMet* earlier = nullptr) {
  const auto tell = [&](ResultGroup group) {
    group.jid = rollout.record.job.jid;
    group.step = rollout.step;
    if (!group.minions.empty()) each(group);
  };
  std::vector<Return> returns;
  ResultGroup killed{ResultGroup::Outcome::kKilled};
  ResultGroup missing{ResultGroup::Outcome::kMissing};
  bool partial = false;
  const auto take = [&](const JobRecord& record) {
    partial |= record.partial;
    for_each_minion(record, {}, [&](const std::string& minion, Standing is, const Return* answer) {
      if (is == Standing::kKilled)
        killed.minions.push_back(minion);
      else if (is == Standing::kMissing)
        missing.minions.push_back(minion);
      else
        returns.push_back(*answer);
    });
  };
  take(rollout.record);
  const bool has_slices = rollout.kind == Status::Run::kBatch;
  for (const Rollout& slice : rollout.jobs) {
    if (has_slices) take(slice.record);
  }

  std::vector<ResultKey> keys;
  partial |= with_all(storage, returns, [&](size_t /*index*/, const Return& answer) {
    keys.push_back(result_key(storage, answer));
  });
  ResultsMet met;
  const std::vector<Members> groups = grouped(returns, keys, earlier != nullptr ? *earlier : met);
  std::vector<Return> samples;
  samples.reserve(groups.size());
  for (const Members& members : groups) samples.push_back(members.first());
  partial |= with_all(storage, samples, [&](size_t index, const Return& sample) {
    tell(group_of(groups[index], sample));
  });
  for (ResultGroup* absent : {&killed, &missing}) {
    std::ranges::sort(absent->minions);
    tell(std::move(*absent));
  }
  for (const Rollout& step : rollout.jobs) {
    if (!has_slices) partial |= summarise(storage, step, each);
  }
  return partial;
}

void require_known(const JobRecord& record) {
  if (record.known) return;
  throw record.partial ? only_the_store_knows(record.job.jid) : unknown_job(record.job.jid);
}

std::vector<Rollout> read_known(Core& core, const StatusQuery& query) {
  RolloutReader reader(core);
  std::vector<Rollout> rollouts = read_rollouts(reader, core, query);
  require_known(rollouts.front().record);
  return rollouts;
}

}  // namespace

bool summary(Cache& cache, std::string_view jid, const EachGroup& each) {
  std::vector<Rollout> rollouts = read_known(cache.core(), {.jids = {std::string(jid)}});
  return summarise(cache.core().storage, rollouts.front(), each);
}

bool summary_of(Storage& storage, const Rollout& job, const EachGroup& each) {
  return summarise(storage, job, each);
}

Status summary_of_run(Cache& cache, std::string_view jid, const EachGroup& each) {
  const StatusQuery query{.jids = {std::string(jid)}, .run = true};
  std::vector<Rollout> rollouts = read_known(cache.core(), query);
  Status status = std::move(statuses_of(rollouts, query).front());
  if (summarise(cache.core().storage, rollouts.front(), each)) {
    status.partial = true;
    status.verdict = Verdict::kUnreachable;
  }
  return status;
}

struct JobWatch::Parts {
  Core& core;
  StatusQuery query;
  FollowedJob job;
  ResultsMet met;
};

JobWatch::JobWatch(Cache& cache, StatusQuery query) {
  Core& core = cache.core();
  check_id(query.jids.at(0), "jid", core.options.limits);
  query.jids.resize(1);
  parts_ = std::make_unique<Parts>(Parts{core, query, FollowedJob(core, query.jids[0])});
}

JobWatch::~JobWatch() = default;

bool JobWatch::catch_up(const Reader& reader) {
  auto& [core, query, job, met] = *parts_;
  std::vector<Rollout> rollouts;
  bool is_whole = true;
  if (query.run || !query.expect.empty() || !query.ignore.empty() || query.fail_on_changes) {
    rollouts = read_known(core, query);  // Counts cannot tell these verdicts.
  } else if (std::optional<FollowedJob::News> news = job.catch_up()) {
    is_whole = news->is_whole;
    rollouts.push_back(lone(std::move(news->record)));
  } else {
    return false;
  }
  try {
    require_known(rollouts.front().record);
    Status status = std::move(statuses_of(rollouts, query).front());
    if (is_whole) met = {};
    if (!is_whole) status.verdict = verdict_of(job.outline());
    (is_whole ? reader.whole : reader.more)(std::move(status));
    const bool partial = summarise(core.storage, rollouts.front(), reader.group, &met);
    if (partial) job.start_anew();
    return partial;
  } catch (...) {
    job.start_anew();  // The reader has only some of this news.
    throw;
  }
}

}  // namespace jobcache
