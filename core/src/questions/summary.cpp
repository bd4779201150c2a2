#include <algorithm>
#include <cctype>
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

// With a placeholder wherever `minion` stands as a word of its own.
std::string anonymous(std::string_view text, std::string_view minion) {
  const auto is_in_word = [text](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  std::string out;
  size_t done = 0;
  for (size_t at = 0; !minion.empty() && (at = text.find(minion, at)) != std::string_view::npos;) {
    if ((at > 0 && is_in_word(at - 1)) || is_in_word(at + minion.size())) {
      ++at;
      continue;
    }
    out.append(text.substr(done, at - done)).append("<minion>");
    done = at += minion.size();
  }
  return out.append(text.substr(done));
}

// Each is equal for the returns of one group.
struct ResultKey {
  uint64_t exact = 0;
  uint64_t but_for_id = 0;  // State runs often have the minion's own id in a path.
};

// Without a payload, only the outcome tells returns apart.
ResultKey result_key(const Return& answer) {
  Packer outcome;
  outcome.boolean(answer.succeeded).integer(answer.retcode);
  outcome.integer(static_cast<int>(answer.withheld));
  const uint64_t seed = hash(outcome.bytes());
  if (answer.payload.empty() || answer.withheld != Withheld::kNo) return {seed, seed};

  const ResultParts parts(answer.payload);
  const uint64_t rest = fingerprint(Value::trusted(parts.rest), seed);
  ResultKey sums{rest, rest};
  for (const StateReport& state : parts.states) {
    if (state.result == StateResult::kOk) break;
    const auto result = static_cast<uint64_t>(state.result);
    const std::string comment = state.comment();
    sums.exact += hash(comment, hash(state.key, result));
    sums.but_for_id +=
        hash(anonymous(comment, answer.minion), hash(anonymous(state.key, answer.minion), result));
  }
  return sums;
}

struct Members {
  std::vector<const Return*> returns;  // By minion.
  bool but_for_id = false;

  const Return& first() const { return *returns.front(); }
};

// The largest first. Ids are overlooked only for results that no other minion has exactly: an id
// may be a word, such as "mail", that all the results hold.
std::vector<Members> grouped(std::span<const Return> returns,
                             std::span<const ResultKey> result_keyes) {
  std::map<uint64_t, size_t> sharing;
  for (const ResultKey& each : result_keyes) ++sharing[each.exact];
  std::vector<Members> groups;
  std::map<std::pair<bool, uint64_t>, size_t> places;
  for (size_t i = 0; i < returns.size(); ++i) {
    const bool alone = sharing[result_keyes[i].exact] == 1;
    const auto [place, is_new] = places.try_emplace(
        {alone, alone ? result_keyes[i].but_for_id : result_keyes[i].exact}, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].returns.push_back(&returns[i]);
    groups[place->second].but_for_id = alone && !is_new;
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
  if (sample.payload.empty() || sample.withheld != Withheld::kNo) return group;

  ResultParts parts(sample.payload);
  group.value = std::move(parts.rest);
  if (!parts.states.empty()) group.states.emplace();
  const std::string id = members.but_for_id ? sample.minion : "";
  for (const StateReport& state : parts.states) {
    if (state.result == StateResult::kOk) break;
    group.states->push_back({anonymous(state.id(), id), state.function(),
                             anonymous(state.name(), id), state.result == StateResult::kFailed,
                             anonymous(state.comment(), id)});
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

  std::vector<ResultKey> result_keyes;
  bool partial = record->partial;
  partial |= with_all(storage, record->returns, [&](size_t /*index*/, const Return& answer) {
    result_keyes.push_back(result_key(answer));
  });
  const std::vector<Members> groups = grouped(record->returns, result_keyes);

  for (std::span<const Members> rest = groups; !rest.empty();) {
    std::vector<Return> samples;  // As many as are in order of minion, which a read needs.
    for (const Members& members : rest) {
      if (!samples.empty() && members.first().minion < samples.back().minion) break;
      samples.push_back(members.first());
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
