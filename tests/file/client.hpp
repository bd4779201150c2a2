// Drives a file store as the host does, and says what a store should hold.
#pragma once

#include <map>
#include <memory>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "store.hpp"

namespace jobcache::file::test {

// So small that a few facts are enough to seal segments and to merge runs.
inline constexpr Thresholds kTiny{
    .least_segment = 700, .tail_records = 4, .tail_bytes = 2000, .tidy_step = 400};

struct Fact {
  std::string job;
  uint8_t kind = JOBCACHE_KIND_RETURN;
  std::string key;
  int64_t rank = 0;  // Also its time.
  int64_t started = 0;
  std::string payload;
  uint8_t unless_kind = 0;

  std::tuple<std::string, uint8_t, std::string> identity() const { return {job, kind, key}; }
  // All but `started`, which belongs to the job.
  std::string text() const;
};

using Lines = std::vector<std::string>;

// An empty folder, removed at the end.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  ~Scratch();

  const std::string& path() const { return path_; }
  // Each file's name and bytes.
  std::map<std::string, std::string> files() const;
  void restore(const std::map<std::string, std::string>& files) const;
  void write(const std::string& name, const std::string& bytes) const;

 private:
  std::string path_;
};

// Results are sorted, except those of `scan`.
class Client : private jobcache_call {
 public:
  explicit Client(const std::string& path, const Thresholds& thresholds = kTiny,
                  bool may_create = true);

  std::vector<int> put(const std::vector<Fact>& facts);
  bool erase(const std::string& name, int64_t newest = INT64_MAX);
  bool tidy_once();
  void tidy();
  Lines read(const std::string& name, uint32_t kinds = UINT32_MAX, const Lines& keys = {});
  Lines scan(bool newest_first, size_t page);
  Lines history(const Lines& keys, size_t limit);
  // Every fact of every job that a scan finds.
  Lines everything();
  Lines examine(jobcache_examination examination);

  Lines warnings;

 private:
  Lines take_facts();

  Call call_{this};
  std::unique_ptr<Store> store_;
  Lines facts_;
  std::vector<std::pair<int64_t, std::string>> jobs_;
};

// The same operations, in the plainest way.
class Model {
 public:
  std::vector<int> put(const std::vector<Fact>& facts);
  bool erase(const std::string& job, int64_t newest = INT64_MAX);
  Lines read(const std::string& job, uint32_t kinds = UINT32_MAX, const Lines& keys = {}) const;
  Lines scan(bool newest_first) const;
  Lines history(const Lines& keys, size_t limit) const;
  Lines everything() const;

 private:
  std::map<std::tuple<std::string, uint8_t, std::string>, Fact> facts_;
  std::map<std::string, int64_t> starts_;
};

// Seeded puts and erasures over so few names that they keep meeting.
class Workload {
 public:
  Workload(unsigned seed, int jobs, int keys) : random_(seed), jobs_(jobs), keys_(keys) {}

  int below(int bound) { return static_cast<int>(random_() % bound); }
  std::string job() { return concat("job-", below(jobs_)); }
  std::string key() { return std::string(below(keys_) % 3, '\xff') + std::to_string(below(keys_)); }
  // For one job, in the order that `put` wants. No two ever have the same time.
  std::vector<Fact> facts(int most);

 private:
  std::mt19937 random_;
  int jobs_;
  int keys_;
  int64_t serial_ = 0;
};

}  // namespace jobcache::file::test
