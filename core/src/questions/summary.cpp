#include <algorithm>
#include <jobcache/questions.hpp>
#include <map>

#include "base/hash.hpp"
#include "base/packer.hpp"
#include "core.hpp"
#include "facts/intake.hpp"
#include "questions/result.hpp"

namespace jobcache {
namespace {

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

// Equal for the returns of one group. Without a payload, only the outcome tells them apart.
uint64_t likeness(const Return& answer) {
  Packer outcome;
  outcome.boolean(answer.succeeded).integer(answer.retcode);
  outcome.integer(static_cast<int>(answer.withheld));
  const uint64_t seed = hash(outcome.bytes());
  if (answer.payload.empty() || answer.withheld != Withheld::kNo) return seed;

  const ResultParts parts(answer.payload);
  uint64_t sum = fingerprint(Value::trusted(parts.rest), seed);
  for (const StateReport& state : parts.states) {
    if (state.result == StateResult::kOk) break;
    sum += hash(state.comment(), hash(state.key, static_cast<uint64_t>(state.result)));
  }
  return sum;
}

using Members = std::vector<const Return*>;  // By minion.

ResultGroup group_of(const Members& members, const Return& sample) {
  ResultGroup group{.outcome = sample.succeeded ? ResultGroup::Outcome::kSucceeded
                                                : ResultGroup::Outcome::kFailed,
                    .retcode = sample.retcode,
                    .withheld = sample.withheld};
  for (const Return* member : members) group.minions.push_back(member->minion);
  if (sample.payload.empty() || sample.withheld != Withheld::kNo) return group;

  ResultParts parts(sample.payload);
  group.value = std::move(parts.rest);
  if (!parts.states.empty()) group.states.emplace();
  for (const StateReport& state : parts.states) {
    if (state.result == StateResult::kOk) break;
    group.states->push_back({state.id(), state.function(), state.name(),
                             state.result == StateResult::kFailed, state.comment()});
  }
  return group;
}

// As with_payloads, with each return's index, and giving the damaged ones too, without a payload.
bool with_all(Storage& storage, std::span<const Return> returns,
              const std::function<void(size_t, const Return&)>& each) {
  size_t next = 0;
  const bool partial = with_payloads(storage, returns, [&](Return& answer) {
    for (; returns[next].minion != answer.minion; ++next) each(next, returns[next]);
    each(next++, answer);
  });
  for (; next < returns.size(); ++next) each(next, returns[next]);
  return partial;
}

}  // namespace

// Memory stays bounded even when all results differ: the first pass keeps only who belongs
// together, and the second reads one sample a group again.
bool summary(Cache& cache, std::string_view jid,
             const std::function<void(const ResultGroup&)>& each) {
  Storage& storage = cache.core().storage;
  check_id(jid, "jid", cache.core().options.limits);
  const std::optional<JobRecord> record = read_job(storage, jid);
  if (!record) throw unknown_job(jid);

  std::vector<Members> groups;
  std::map<uint64_t, size_t> places;
  bool partial = record->partial;
  partial |= with_all(storage, record->returns, [&](size_t index, const Return& answer) {
    const auto [place, is_new] = places.try_emplace(likeness(answer), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&record->returns[index]);
  });
  std::sort(groups.begin(), groups.end(), [](const Members& a, const Members& b) {
    if (a.size() != b.size()) return a.size() > b.size();
    return std::tie(a[0]->succeeded, a[0]->minion) < std::tie(b[0]->succeeded, b[0]->minion);
  });

  for (std::span<const Members> rest = groups; !rest.empty();) {
    std::vector<Return> samples;  // As many as are in order of minion, which a read needs.
    for (const Members& members : rest) {
      if (!samples.empty() && members[0]->minion < samples.back().minion) break;
      samples.push_back(*members[0]);
    }
    partial |= with_all(storage, samples, [&](size_t index, const Return& sample) {
      each(group_of(rest[index], sample));
    });
    rest = rest.subspan(samples.size());
  }
  const ResultGroup missing{.minions = record->missing()};
  if (!missing.minions.empty()) each(missing);
  return partial;
}

}  // namespace jobcache
