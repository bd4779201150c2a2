// The times at which one thing happened in a row, in bounded room.
#pragma once

#include <jobcache/fleet.hpp>
#include <string>
#include <vector>

namespace jobcache {

// Stands for one environment's top file. Other runs, such as that of one sls, have kNoScope.
using Scope = uint64_t;
inline constexpr Scope kNoScope = 0;

struct Occurrence {
  Time time = 0;
  std::string jid;
  Scope scope = kNoScope;

  auto operator<=>(const Occurrence&) const = default;
};

// Keeps the first and the newest few, and counts those between. Adding is safe under repeats.
struct Streak {
  static constexpr size_t kNewestKept = 8;

  std::vector<Occurrence> kept;  // Oldest first.
  Time gap_end = 0;              // Occurrences after the first and up to then are only counted,
  int64_t in_gap = 0;            // as so many.
  bool exact = true;             // False once a cut fell into the gap: the first is not known.

  bool empty() const { return kept.empty(); }
  bool has(std::string_view jid) const;
  bool is_in_gap(Time time) const {
    return !empty() && time <= gap_end && time > kept.front().time;
  }
  int64_t jobs() const;  // One job may occur twice, as when two masters received its return.
  Since since() const { return {kept.front().time, kept.front().jid, exact}; }

  void add(Streak other);
  Streak cut_before(Time time);  // Returns what that took.

  // What is dated in the future has happened by now, and later evidence must be able to end it.
  void redate(Time now);
};

}  // namespace jobcache
