// What a reader with a grant sees of the follower's notes.
#include "base/hash.hpp"
#include "base/registered.hpp"
#include "facts/withheld.hpp"
#include "fleet/notes.hpp"
#include "salt/state_report.hpp"
#include "storage/granted_storage.hpp"

namespace jobcache {
namespace {

// As if it had been folded from return_without_results().
Troubles without_results(const Troubles& given) {
  Troubles troubles;
  for (const auto& entry : given) {
    TroubleKey key = entry.first;
    TroubleRecord trouble = entry.second;
    const bool is_state = trouble.subject == Trouble::Subject::kState;
    // Without an sls its id was an argument, and its key is a hash of that.
    if (is_state && trouble.sls.empty()) {
      trouble.id = kNotShown;
      key.state = state_in(hash(trouble.streak.kept.front().jid, hash(trouble.function)));
    }
    trouble.words = {.comment = std::string(trouble.by_requisite ? kRequisiteFailed : kNotShown)};
    if (is_state) trouble.words.names = {std::string(kNotShown)};
    troubles.emplace(key, std::move(trouble));
  }
  return troubles;
}

MinionRecord without_results(MinionRecord record) {
  record.troubles = without_results(record.troubles);
  record.evidence.dropped = without_results(record.evidence.dropped);
  record.told.clear();
  return record;
}

std::optional<Fact> record_as_seen(Fact fact, const Grant& grant) {
  if (!shows(grant, fact.key)) return std::nullopt;
  if (shows_results(grant, fact.key)) return fact;
  return record_fact(fact.key, without_results(record_of(fact)), -fact.rank, fact.time);
}

std::optional<Fact> parked_as_seen(Fact fact, const Grant& grant) {
  const auto [minion, record] = *parked_records({.parked = {fact}}, fact.time).begin();
  if (!shows(grant, minion)) return std::nullopt;
  if (shows_results(grant, minion)) return fact;
  return parked_fact(minion, without_results(record), fact.time);
}

// It holds hashes of states' ids, as proofs do.
std::optional<Fact> last_states_as_seen(Fact fact, const Grant& grant) {
  return shows(grant, fact.key) ? std::optional(std::move(fact)) : std::nullopt;
}

const Registered<NoteRule> kLastStatesRule({Kind::kLastStates, last_states_as_seen});
const Registered<NoteRule> kRecordRule({Kind::kMinion, record_as_seen});
const Registered<NoteRule> kParkedRule({Kind::kParkedMinion, parked_as_seen});

// It holds only the follower's place.
const Registered<NoteRule> kFollowerRule({Kind::kFollower, [](Fact note, const Grant&) {
                                            return std::optional(std::move(note));
                                          }});

}  // namespace
}  // namespace jobcache
