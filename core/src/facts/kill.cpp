#include "facts/kill.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"

namespace jobcache {
namespace {

enum KillField { kSoftlyKilledField = kFirstOwnField, kStateIdField };

constexpr std::string_view kKilledClaim = "killed ";

}  // namespace

Fact kill_fact(std::string_view jid, const Kill& kill, Stamp stamp) {
  const std::string key = kill.soft ? hex(hash(kill.minion, hash(kill.state_id))) : kill.minion;
  Fact fact = new_fact(Space::kJobs, Kind::kKill, jid, key, stamp);
  MapPacker summary;
  if (kill.soft) {
    summary.numbered(kSoftlyKilledField).text(kill.minion);
    summary.numbered(kStateIdField).text(kill.state_id);
  }
  seal(fact, std::move(summary));
  return fact;
}

std::optional<Kill> kill_of(const Fact& fact) {
  if (fact.kind == Kind::kClaim && fact.key.starts_with(kKilledClaim)) {
    return Kill{fact.key.substr(kKilledClaim.size())};
  }
  if (fact.kind != Kind::kKill) return std::nullopt;
  const Summary summary(fact);
  if (!summary[kSoftlyKilledField]) return Kill{fact.key};
  return Kill{std::string(summary[kSoftlyKilledField].text()), true,
              std::string(summary[kStateIdField].text())};
}

}  // namespace jobcache
