// The bases that this process has lately used, and the choice among them for a state run.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bases/stored_base.hpp"
#include "codec/state_run.hpp"

namespace jobcache {

// For one thread at a time. The store must outlive it.
class BaseCache {
 public:
  struct CodedRun {
    Fact fact;
    uint64_t base = 0;
    Time base_start = 0;
  };

  explicit BaseCache(Store& store) : store_(store) {}

  // Stores a new base if none fits. Nothing if `run` must be stored without one.
  std::optional<CodedRun> code(const Fact& run);

  // Sets Fact::base wherever a payload needs it. False if some base is gone.
  bool attach(std::span<Fact> facts);

  void note_closed(uint64_t id);

 private:
  struct Entry {
    std::shared_ptr<Base> base;
    BaseContent content;  // Without the text, which `base` has.
    size_t size = 0;      // Of one stored copy.
    bool open = false;
    Time check_at = 0;  // By steady_time(): when its copies must be read again before it is used.
    int64_t used = 0;
  };

  struct Run {
    const Fact& fact;
    Value payload;
    Columns columns;
    uint64_t job = 0;  // As an owner of bases.
  };

  struct Coding {
    uint64_t base = 0;  // None, or one that is not stored yet.
    std::string bytes;
    bool suits = false;  // The base is of the run's own tree, or fits as if it were.
  };

  std::vector<uint64_t> candidates(const Run& run, bool of_other_jobs);
  Coding best_coding(const Run& run);
  bool is_worth_replacing(const Run& run, const Coding& best, size_t size_then) const;
  void consider_new_base(const Run& run, Coding& best);
  void look_for_bases(const Run& run);
  bool is_still_open(uint64_t id);
  Entry& remember(StoredBase stored);
  void forget_some();

  Store& store_;
  std::map<uint64_t, Entry> entries_;
  int64_t uses_ = 0;
};

}  // namespace jobcache
