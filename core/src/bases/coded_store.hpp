// A Store whose state runs are coded against bases: on the way in it codes them, and on the way out
// it hands each its base. docs/state-runs.md says why no return loses its base.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "bases/base_cache.hpp"

namespace jobcache {

// For one thread at a time. The store must outlive it. Only expiry erases bases, so a store that
// nothing expires, such as a mirror, is written without this.
class CodedStore {
 public:
  explicit CodedStore(Store& store) : store_(store), bases_(store) {}

  // As those of Store. With `lost` it reads as read_noting_losses() does.
  std::vector<jobcache_receipt> put(std::span<const Fact> facts, Kinds guarded = 0);
  std::vector<Fact> read(const ReadQuery& query, Losses* lost = nullptr);

 private:
  std::set<uint64_t> not_open_among(std::vector<uint64_t> ids);
  void store_again_without_base(std::span<const Fact> facts, std::span<const Fact* const> doubtful,
                                Kinds guarded);

  Store& store_;
  BaseCache bases_;
};

}  // namespace jobcache
