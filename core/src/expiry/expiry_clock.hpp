// Tells how old a date surely is. A clock can jump, so of the time that it shows only that counts
// which is known to have passed: the machine's uptime grew by as much, and no live master's clock
// is still behind it. docs/retention.md gives examples.
#pragma once

#include <jobcache/options.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/value.hpp"

namespace jobcache {

inline constexpr Time kNever = INT64_MAX;

// A sum that stops at kNever.
Time later(Time time, Duration wait);

// How long this machine has been running, suspended or not. Nobody can set it.
Duration uptime();

// A new one trusts the clock entirely, as `jobcache expire` does.
class ExpiryClock {
 public:
  struct Reading {
    Time time = 0;
    Duration uptime = 0;  // 0 if unknown.
  };

  // At each round of upkeep. Returns how much of the time since the last one does not count.
  // Uptime says nothing of a `simulated` clock, which is trusted while it keeps a steady pace.
  Duration advance(Reading now, bool simulated);
  bool has_begun() const { return last_.has_value(); }

  // After advance(), with the time in each other master's note.
  void compare(const std::map<std::string, Time>& notes);
  const std::string& slowest_master() const { return slowest_master_; }
  Duration lead() const { return lead_; }  // Of this clock over that master's.

  // What this clock will show when `date` is surely `age` old.
  Time when_aged(Time date, Duration age) const;

  // The date of another master's note, or when it was first seen if that was sooner.
  Time heard_from(const std::string& master, Time noted) const;

  std::string packed() const;
  static ExpiryClock unpacked(Value packed);

 private:
  struct Gap {  // The clock went from one to the other, and perhaps no time passed.
    Time begin = 0;
    Time end = 0;
  };
  struct Peer {
    Time noted = 0;  // By its clock.
    Time seen = 0;   // By this one.
  };

  void add_gap(Gap gap);

  std::optional<Reading> last_;
  Duration last_step_ = 0;
  std::vector<Gap> gaps_;  // In order.
  std::map<std::string, Peer> peers_;
  std::string slowest_master_;
  Duration lead_ = 0;
};

}  // namespace jobcache
