// What a master's workers are given to store, and when: by a made-up fleet or by a site's history.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/bench.hpp"

namespace jobcache::bench {

// What the operator asks about.
struct Site {
  int64_t minions = 1000;
  int64_t workers = 5;
  Duration highstate_every = kHour;  // 0: never.
  Duration ping_every = 5 * kMinute;
  std::optional<Duration> duration;  // Of the stretch that is played.
  Duration patience = 5 * kSecond;   // No return may wait longer: Salt's `timeout`.
  Options master;                    // For its retention, its privacy and its end times.
  Progress progress = [](std::string_view, int64_t, int64_t) {};

  void check() const;  // Throws kInvalid.
};

// One return. `model` and `copy` tell its Traffic what to make.
struct Arrival {
  Duration due = 0;
  size_t job = 0;
  int32_t model = 0;
  int32_t copy = 0;
  double weight = 1;  // Within a stream, time and room are taken to be in proportion to this.
};

struct PlannedJob {
  size_t stream = 0;
  size_t model = 0;
  bool published = true;
  bool highstate = false;
  std::vector<size_t> arrivals;  // In order. The first begins the job.
};

struct Schedule {
  std::vector<PlannedJob> jobs;
  std::vector<Arrival> arrivals;

  void add(const Arrival& arrival);  // Throws kInvalid past what memory should hold.
  void put_in_order();               // By time, from 0. It tells each job its arrivals.
};

// Jobs that are alike in size and in retention.
struct Stream {
  Duration keep = kForever;
  double weight_per_second = 0;  // In the long run.
  double weight_held = 0;        // By a store that has reached its retention.
  Schedule sample;               // Enough of them to tell what room they take.
  Schedule sprint;               // Enough of them to tell how fast they can be stored.
};

// One job's returns, as if they came evenly.
struct Burst {
  size_t stream = 0;
  Duration start = 0;
  Duration span = 0;
  double weight = 0;
};

class Traffic {
 public:
  virtual ~Traffic() = default;

  virtual std::string minion(const Arrival& arrival) const = 0;
  virtual std::string load(const PlannedJob& job, std::string_view jid) const = 0;
  virtual void make_return(const PlannedJob& job, const Arrival& arrival, std::string_view jid,
                           std::string& out) const = 0;

  // The busiest stretch as it would be with so many times the minions.
  virtual std::vector<Burst> peak_of(double times) const = 0;

  int64_t minions = 0;
  Duration history = 0;  // How much of it was read, for a replay.
  Schedule peak;         // The busiest stretch.
  std::vector<Stream> streams;
};

// How long it takes for that many returns of one job to reach the workers, and when in that time
// the one with this `seed` does.
Duration burst_of(double returns, bool of_states);
Duration moment_within(Duration burst, uint64_t seed);

// Highstates and pings, each published to all minions at its interval, at first together.
std::unique_ptr<Traffic> fleet_traffic(const Site& site);

}  // namespace jobcache::bench
