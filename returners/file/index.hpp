// Answers where things are in the log, from a chain of runs and the tail that follows them.
#pragma once

#include <span>

#include "tail.hpp"

namespace jobcache::file {

// Several layers seen as one: each key once, with its newest entry.
class Merged {
 public:
  explicit Merged(Cursor::Direction direction = Cursor::kForward) : direction_(direction) {}

  void clear() {
    layers_.clear();
    owned_.clear();
    queue_.clear();
  }
  void add(Cursor& layer) { layers_.push_back(&layer); }
  void add(std::unique_ptr<Cursor> layer) { add(*owned_.emplace_back(std::move(layer))); }

  // Goes forward to the first key not less than `key`, or backward to the last one that is less.
  void seek(std::string_view key);
  void next();

  bool valid() const { return !queue_.empty(); }
  bool within(std::string_view prefix) const { return valid() && key().starts_with(prefix); }
  std::string_view key() const { return queue_.back()->key(); }
  const Entry& entry() const { return queue_.back()->entry(); }

 private:
  void enqueue(Cursor* layer);

  Cursor::Direction direction_;
  std::vector<Cursor*> layers_;
  std::vector<std::unique_ptr<Cursor>> owned_;
  std::vector<Cursor*> queue_;  // Each on a key of its own, the nearest last.
};

// A job that is in the store.
struct Job {
  uint8_t space;
  std::string_view name;
  Position born;
  int64_t started;
  Position latest;  // Changes with every change to the job.
};

class Index {
 public:
  using Runs = std::vector<std::shared_ptr<Run>>;

  // Begins again, knowing nothing, with a log that starts at `floor`.
  void reset(Position floor);
  // Appends the run that begins where the index ends.
  void extend(std::shared_ptr<Run> run);
  // Turns the tail into a run in memory.
  void freeze_tail();
  // Puts `tail` in the place of the present one, which is returned.
  std::unique_ptr<Tail> swap_tail(std::unique_ptr<Tail> tail) {
    return std::exchange(tail_, std::move(tail));
  }

  const Runs& runs() const { return runs_; }
  Tail& tail() const { return *tail_; }
  Garbage garbage() const;

  // The job's newest entry, be it an erasure.
  std::optional<Entry> job_entry(uint8_t space, std::string_view name);
  std::optional<Job> job(uint8_t space, std::string_view name);
  std::optional<Entry> fact(const Job& job, uint8_t kind, std::string_view key);
  // Appends the kind and the entry of each of the job's facts of these `kinds`.
  void facts(const Job& job, uint32_t kinds, std::vector<std::pair<uint8_t, Entry>>& found);
  std::optional<Entry> gap() { return find(keys_.gap(), 0); }
  // The job, if it lives and `record`, which lies at `at`, is one of its present facts.
  std::optional<Job> holder(const Record& record, Position at);
  // Not yet placed; it lasts until the index changes. It may stray out of `section` at either end,
  // and it includes entries for segments that are gone.
  Merged entries(uint8_t section, Cursor::Direction direction = Cursor::kForward);

 private:
  std::optional<Entry> find(std::string_view key, Position since);

  Position floor_ = 0;
  Runs runs_;  // Oldest first.
  std::unique_ptr<Tail> tail_ = std::make_unique<Tail>(0);
  // Kept only for their memory: a listing asks about thousands of jobs in a row.
  Keys keys_;
  Keys job_keys_;
  Merged job_layers_;
};

}  // namespace jobcache::file
