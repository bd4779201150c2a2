// Who should answer a job. Rosters are keyed by their contents, so all distinct ones are kept.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/packer.hpp"
#include "facts/fact.hpp"

namespace jobcache {

// Its lists are sorted.
struct Roster {
  // A master above syndics hears of their minions only after the publish. It opens a roster, which
  // it closes once it has stored all that they had time to tell. Stored numbers.
  enum class Syndics { kNone = 0, kAwaited = 1, kHeard = 2 };

  std::vector<std::string> minions;
  std::vector<std::string> dropped;  // Meant by the target, but not listed by the master.
  std::string syndic;                // Who reported it, if not a master of this store.
  // Set if the job is a batch whose slices share its jid: the whole batch's target.
  std::vector<std::string> batch_target;
  std::string batch_target_type;
  bool uncached = false;  // `dropped` may match a grain or pillar that the master has no data on.
  std::vector<std::string> excused;  // Listed, but Salt will send no return under these names.
  Syndics syndics = Syndics::kNone;

  bool operator==(const Roster&) const = default;
};

// One that has heard the syndics takes the place of the same master's that awaited them.
Fact roster_fact(std::string_view jid, Roster roster, Stamp stamp);
Roster roster_of(const Fact& roster);
Fact roster_under(const Fact& identity, const Roster& roster);  // For a reader; never stored.

// As a map with the names above, less what is empty: for export and for jobcache_save_roster.
void pack_roster(MapPacker& map, const Roster& roster);
Roster roster_in(Value map);

}  // namespace jobcache
