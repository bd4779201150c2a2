// What a change in a minion's condition means to whoever is told of it.
#pragma once

#include <string>
#include <vector>

#include "base/value.hpp"
#include "fleet/changes.hpp"

namespace jobcache {

struct MinionNews {
  std::string minion;
  std::string change;  // "failing", "recovered", "silent", "back" or "forgotten"
  std::string jid;     // Of the answer or the missed job that showed it; may be empty.
  Time time = 0;
  uint64_t id = 0;
  uint64_t subject = 0;              // Equal for a change and the one that undoes it.
  uint64_t cause = 0;                // Equal for minions that changed alike.
  std::string data;                  // msgpack: the row of `minions`, with `change` and `causes`.
  std::vector<std::string> sources;  // The jobs whose words the causes hold.

  bool is_good() const { return change == "recovered" || change == "back"; }
  void set(std::string_view key, std::string_view msgpack);  // In `data`.
  std::string packed() const;
  static MinionNews unpacked(Value packed);
};

// None, one, or two: a minion may come back and fail at once.
std::vector<MinionNews> news_of(const MinionChange& change, Time now);

Fact message_of(const MinionNews& news, std::string_view master);

}  // namespace jobcache
