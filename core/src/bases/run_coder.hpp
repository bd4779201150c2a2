// Between a Store and its plugin: codes state runs against the store's bases on the way in, and
// hands each its base on the way out. docs/state-runs.md says why no return loses its base.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "bases/stored_base.hpp"
#include "codec/state_run.hpp"

namespace jobcache {

// Part of a Store, and like it for one thread at a time.
class RunCoder {
 public:
  // Without `may_code` it only compresses, and the store stays free of bases.
  RunCoder(Store& store, bool may_code) : store_(store), may_code_(may_code) {}

  // `facts` are distinct and sorted by identity.
  std::vector<jobcache_receipt> put(std::vector<const Fact*> facts, Kinds guarded);

  // Sets Fact::base wherever a payload needs it. False if some base is gone.
  bool attach_bases(std::span<Fact> facts);

 private:
  struct KnownBase {
    std::shared_ptr<Base> base;
    Time start = 0;
    Time time = 0;        // Of the return that it was made from.
    size_t size = 0;      // Of one stored copy.
    Time open_until = 0;  // By steady_time(): until then it is taken to be open.
    int64_t used = 0;
  };

  struct Coding {
    uint64_t base = 0;  // None.
    std::string bytes;
    bool at_home = false;  // The base is of the run's own tree, or fits as if it were.
  };

  bool may_code();
  std::optional<Fact> coded(const Fact& run);
  Coding best_coding(const Columns& columns, Time time);
  void look_for_bases(uint64_t tree, Time time);
  void remember(const StoredBase& stored, std::shared_ptr<Base> base = nullptr);
  void forget_some();

  void note_state(uint64_t id, bool open);
  std::set<uint64_t> not_open_among(std::vector<uint64_t> ids);
  void secure(std::span<const Fact* const> facts, std::span<const Fact* const> doubtful,
              Kinds guarded);

  Store& store_;
  bool may_code_;
  Time old_format_until_ = INT64_MIN;
  std::map<uint64_t, KnownBase> known_;
  int64_t uses_ = 0;
};

}  // namespace jobcache
